// A merge sort within one kernel, for indices and lengths that only the device knows.

#ifndef CC_CUDA_DEVICE_SORT_CUH_
#define CC_CUDA_DEVICE_SORT_CUH_

#include <cstdint>

#include "cc/cuda/device_phases.cuh"

namespace keras_scan::cuda {

// How many of `count` sorted keys are below `key`.
__device__ inline int64_t CountBelow(const uint64_t* keys, int64_t count, uint64_t key) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = (low + high) / 2;
    keys[middle] < key ? low = middle + 1 : high = middle;
  }
  return low;
}

// Sorts key_of(0) to key_of(count - 1), which must all differ, into the first half of `keys`. That
// has room for twice as many, to merge between.
template <class KeyOf>
__device__ void Sort(Phases& phases, uint64_t* keys, int64_t count, KeyOf key_of) {
  int half = 0;
  for (int64_t width = 1; width < count; width *= 2) half ^= 1;

  phases.Run(count, [&](int64_t i) { keys[half * count + i] = key_of(i); });
  for (int64_t width = 1; width < count; width *= 2, half ^= 1) {
    const uint64_t* from = keys + half * count;
    uint64_t* to = keys + (half ^ 1) * count;
    phases.Run(count, [&](int64_t i) {
      // The sorted run that this key's own is merged with. The last may be short, or missing.
      const int64_t other = (i & -width) ^ width;
      const int64_t size = other + width < count ? width : count - other;
      to[(i & ~width) + (size > 0 ? CountBelow(from + other, size, from[i]) : 0)] = from[i];
    });
  }
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_SORT_CUH_
