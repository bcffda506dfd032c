// The summary of consecutive steps of one channel, in which a segment may start.

#ifndef CC_CUDA_STRETCH_CUH_
#define CC_CUDA_STRETCH_CUH_

#include "cc/core/combiners.h"
#include "cc/cuda/number.cuh"

namespace keras_scan::cuda {

template <class Combiner, class T>
struct Stretch {
  using Scalar = T;
  using S = Summary<Number<T>, Combiner::kFields>;

  S summary;  // If a segment starts here, only of the steps from there on.
  bool restarts;

  // Changes nothing that it follows. It must not come first: an infinite gate times its 0 is NaN.
  __device__ static Stretch Empty() { return {Combiner::template Identity<Number<T>>(), false}; }

  __device__ __forceinline__ Stretch Then(Stretch later) const {
    const S joined = Combiner::Join(summary, later.summary);
    KS_UNROLL for (int f = 0; f < Combiner::kFields; ++f) {
      later.summary.field[f] = Select({later.restarts}, later.summary.field[f], joined.field[f]);
    }
    return {later.summary, restarts || later.restarts};
  }

  template <class To>
  __device__ Stretch<Combiner, To> As() const {
    Stretch<Combiner, To> converted{{}, restarts};
    KS_UNROLL for (int f = 0; f < Combiner::kFields; ++f) {
      converted.summary.field[f].value = summary.field[f].value;
    }
    return converted;
  }
};

// Stretches in shared memory, without the padding that an array of them would have.
template <class Stretch, int kCount>
class Stretches {
 public:
  __device__ Stretch operator[](int i) const { return {summaries_[i], restarts_[i]}; }

  __device__ void Set(int i, Stretch stretch) {
    summaries_[i] = stretch.summary;
    restarts_[i] = stretch.restarts;
  }

 private:
  typename Stretch::S summaries_[kCount];
  bool restarts_[kCount];
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_STRETCH_CUH_
