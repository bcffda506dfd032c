// Scans one stretch a lane across a warp, by shuffles.

#ifndef CC_CUDA_WARP_SCAN_CUH_
#define CC_CUDA_WARP_SCAN_CUH_

#include <cuda_runtime.h>

#include "cc/core/portability.h"
#include "cc/cuda/tuning.h"

namespace keras_scan::cuda {

inline constexpr unsigned kAllLanes = ~0u;

__device__ inline int Warp() { return threadIdx.x / kWarpSize; }
__device__ inline int Lane() { return threadIdx.x % kWarpSize; }

template <class Stretch>
__device__ Stretch ShuffleUp(Stretch stretch, int distance) {
  KS_UNROLL for (int p = 0; p < Stretch::S::kParts; ++p) {
    auto& value = stretch.aggregate.part(p).value;
    value = __shfl_up_sync(kAllLanes, value, distance);
  }
  stretch.flags = __shfl_up_sync(kAllLanes, stretch.flags, distance);
  return stretch;
}

// Lane l holds channel l % channels. Gives its channel's total up to and including itself.
template <class Stretch>
__device__ __forceinline__ Stretch WarpScan(Stretch own, int channels) {
  KS_UNROLL for (int distance = channels; distance < kWarpSize; distance *= 2) {
    const Stretch earlier = ShuffleUp(own, distance);
    if (Lane() >= distance) own = earlier.Then(own);
  }
  return own;
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_WARP_SCAN_CUH_
