// What the GPU's two paths for a cell share. cuda.cu chooses between them.

#ifndef CC_KERNELS_CELL_CUDA_CUH_
#define CC_KERNELS_CELL_CUDA_CUH_

#include <cstddef>
#include <cstdint>

#include "cc/cuda/lane_number.cuh"
#include "cc/cuda/lane_prefetch.cuh"
#include "cc/cuda/stream.cuh"
#include "cc/kernels/cell/cuda_weights.cuh"
#include "cc/kernels/cell/unit.h"

namespace keras_scan::cell {

// The workspace starts with the packed weights, which is all that a narrow cell needs.
void LaunchNarrow(const CellCall& call, const Call& buffers, void* workspace, cuda::Stream& stream);

size_t WideWorkspaceBytes(const CellCall& call);
void LaunchWide(const CellCall& call, const Call& buffers, void* workspace, cuda::Stream& stream);

struct StepHints {
  // A hint reaches up to two steps on, and must stay in the row.
  template <class T>
  KS_IN_KERNEL void Expect(const T* array, int64_t offset) const {
    if (cursor.steps_left > 2) cuda::Prefetch(array + offset);
  }

  const Cursor& cursor;
};

// Has the whole grid write the zeros that follow the last row.
template <class T>
KS_IN_KERNEL void ClearUnusedSteps(const CellCall& call, const Arrays<T>& arrays) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  KS_UNROLL
  for (const auto [data, width] : arrays.step_results) {
    const int64_t first = call.rows.used_steps() * width + cuda::ThreadIndex();
    for (int64_t i = first; i < call.rows.steps * width; i += threads) data[i] = 0;
  }
}

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_CUDA_CUH_
