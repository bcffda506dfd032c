// Borders as bits, so that the scan kernel is the same for every source of them.

#ifndef CC_CUDA_MARKS_CUH_
#define CC_CUDA_MARKS_CUH_

#include <cstdint>

#include "cc/core/segments.h"
#include "cc/cuda/stream.cuh"

namespace keras_scan::cuda {

// Bit b + 1 says whether a border lies just below step b, for b from 0 to the number of steps.
struct Marks {
  uint32_t* words;

  __device__ void Set(int64_t step) const {
    atomicOr(words + (step + 1) / 32, 1u << (step + 1) % 32);
  }

  // Bit i says whether a border lies just below step `step + i - 1`.
  __device__ uint32_t Around(uint64_t step) const {
    return (uint64_t{words[step / 32 + 1]} << 32 | words[step / 32]) >> step % 32;
  }
};

// The marks must be clear. Row splits that are out of range are ignored.
void MarkBorders(const View& view, const Borders& borders, Marks marks, Stream& stream);

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_MARKS_CUH_
