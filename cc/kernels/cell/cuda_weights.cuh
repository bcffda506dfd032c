// The recurrent kernel as both of the GPU's paths read it: in *tiles* of 128 bytes of one gate's
// columns. Its shape is [gates, tiles across, width, a tile's columns], and its padding is 0.

#ifndef CC_KERNELS_CELL_CUDA_WEIGHTS_CUH_
#define CC_KERNELS_CELL_CUDA_WEIGHTS_CUH_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "cc/cuda/tuning.h"
#include "cc/kernels/cell/call.h"

namespace keras_scan::cell {

inline constexpr int kPacksAcross = 8, kTileBytes = kPacksAcross * cuda::kPackBytes;

struct WeightLayout {
  explicit WeightLayout(const CellCall& call)
      : width(RoundUp(call.units, kTileBytes / call.element_bytes)),
        tiles(call.gates * width * call.element_bytes / kTileBytes) {}

  size_t bytes() const { return tiles * width * kTileBytes; }

  int64_t width;  // The units, padded to whole tiles.
  int64_t tiles;  // Of all gates.
};

template <class T>
struct alignas(cuda::kPackBytes) Pack {
  static constexpr int kLanes = cuda::kPackBytes / sizeof(T);

  KS_IN_KERNEL void AddScaled(T factor, const Pack terms) {
    KS_UNROLL for (int i = 0; i < kLanes; ++i) at[i] = std::fma(factor, terms.at[i], at[i]);
  }

  T at[kLanes];
};

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_CUDA_WEIGHTS_CUH_
