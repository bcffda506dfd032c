// The aggregate of consecutive steps of one channel, in which a segment may start.

#ifndef CC_CUDA_STRETCH_CUH_
#define CC_CUDA_STRETCH_CUH_

#include <cmath>
#include <cstdint>

#include "cc/core/combiner.h"
#include "cc/cuda/lane_number.cuh"

namespace keras_scan::cuda {

// What a stretch holds, as bits.
enum StretchFlags : uint8_t {
  kHasRestart = 1,
  kHasNonFiniteFactor = 2,  // As opposed to finite ones whose product overflowed.
};

template <class Combiner, class T>
struct Stretch {
  using Scalar = T;
  using V = NumberFor<T>;
  using S = Aggregate<V, Combiner::kFields>;

  S aggregate;  // If a segment starts here, only of the steps from there on.
  uint32_t flags;

  // Changes nothing that it follows. It must not come first: an infinite gate times its 0 is NaN.
  __device__ static Stretch Empty() { return {Combiner::template Identity<V>(), 0}; }

  __device__ static Stretch OfStep(S step, bool restarts) {
    uint32_t flags = restarts ? kHasRestart : 0;
    if constexpr (kMayOverflow<Combiner, T>) {
      KS_UNROLL for (int p = 0; p < S::kParts / Combiner::kFields; ++p) {
        flags |= std::isfinite(step.part(p).value) ? 0 : kHasNonFiniteFactor;
      }
    }
    return {step, flags};
  }

  __device__ bool restarts() const { return flags & kHasRestart; }

  __device__ __forceinline__ Stretch ThenStep(Stretch step) const {
    const S joined = Combiner::Join(aggregate, step.aggregate);
    KS_UNROLL for (int f = 0; f < Combiner::kFields; ++f) {
      step.aggregate.field[f] =
          Select(Truth{step.restarts()}, step.aggregate.field[f], joined.field[f]);
    }
    return {step.aggregate, flags | step.flags};
  }

  // As in a plain loop, a 0 stays 0 through finite factors, even if their product overflowed.
  __device__ __forceinline__ Stretch Then(Stretch later) const {
    Stretch joined = ThenStep(later);
    if constexpr (kMayOverflow<Combiner, T>) {
      KS_UNROLL for (int f = 0; f < Combiner::kFields; ++f) {
        if (later.flags != 0 || !Any(aggregate.field[f] == V(0))) continue;
        joined.aggregate.field[f] = f == 0 ? aggregate.field[f] : later.aggregate.field[f];
      }
    }
    return joined;
  }

  template <class To>
  __device__ Stretch<Combiner, To> As() const {
    Stretch<Combiner, To> converted{{}, flags};
    S parts = aggregate;
    KS_UNROLL for (int p = 0; p < S::kParts; ++p) {
      converted.aggregate.part(p).value = parts.part(p).value;
    }
    return converted;
  }
};

// Stretches in shared memory, without the padding that an array of them would have.
template <class Stretch, int kCount>
class Stretches {
 public:
  __device__ Stretch operator[](int i) const { return {aggregates_[i], flags_[i]}; }

  __device__ void Set(int i, Stretch stretch) {
    aggregates_[i] = stretch.aggregate;
    flags_[i] = stretch.flags;
  }

 private:
  typename Stretch::S aggregates_[kCount];
  uint8_t flags_[kCount];
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_STRETCH_CUH_
