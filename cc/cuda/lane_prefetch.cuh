// A hint for loads that depend on an earlier step, and so cannot be made early.

#ifndef CC_CUDA_LANE_PREFETCH_CUH_
#define CC_CUDA_LANE_PREFETCH_CUH_

#include <cuda_runtime.h>

namespace keras_scan::cuda {

// Brings a line of device memory into the L2 cache.
__device__ inline void Prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
#endif
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LANE_PREFETCH_CUH_
