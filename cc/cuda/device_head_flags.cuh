// Boundaries as bits, so that the scan kernel is the same for every source of them.

#ifndef CC_CUDA_DEVICE_HEAD_FLAGS_CUH_
#define CC_CUDA_DEVICE_HEAD_FLAGS_CUH_

#include <cstdint>

#include "cc/core/route.h"
#include "cc/cuda/stream.cuh"

namespace keras_scan::cuda {

// Row splits and segment ids are marked in memory, as bit b + 32 for a boundary just below step b.
// The ends of lines are worked out where they are needed.
class HeadFlags {
 public:
  static constexpr int kWindowBits = 33;

  // Enqueues the marking of `words`, which must be clear. Row splits out of range are ignored.
  HeadFlags(const View& view, const Boundaries& boundaries, uint32_t* words, Stream& stream);

  // Bit i says whether a boundary lies just before step `step + i - 1`, in the order walked. Step
  // `step - 1` is `walked` steps on from the start of some line.
  __device__ __forceinline__ uint64_t Window(const Route& route, int64_t step,
                                             uint64_t walked) const {
    const int64_t length = route.view.length;
    const int64_t position = walked < static_cast<uint64_t>(length) ? walked : walked % length;
    const auto in_each_line = [&](int64_t boundary) {
      const int64_t distance = boundary - position + (boundary < position ? length : 0);
      return distance < kWindowBits ? every_line_ << distance : 0;
    };
    uint64_t window = in_each_line(0);
    if (route.boundaries.live_length != nullptr) {
      const int64_t live = route.boundaries.LiveLength(route.view);
      window |= in_each_line(route.reverse ? length - live : live);
    }
    if (route.boundaries.source == Boundaries::kLines) return window;
    if (!route.reverse) return window | From(step - 1);
    const int64_t lowest = route.view.steps() - step + 2 - kWindowBits;
    return window | __brevll(From(lowest)) >> (64 - kWindowBits);
  }

 private:
  __device__ uint64_t From(int64_t step) const {
    const uint32_t* pair = words_ + ((step + 32) >> 5);
    return (uint64_t{pair[1]} << 32 | pair[0]) >> (step & 31);
  }

  const uint32_t* words_;
  uint64_t every_line_ = 0;  // A bit at each multiple of the length.
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_HEAD_FLAGS_CUH_
