// A stretch as 64-bit words, which one block publishes and others poll.
//
// The two lowest bits of every word say whether it has been written. So a reader needs no flag and
// no fence, and has the value one trip to memory after it was stored. A float64 that carries a
// float32 scan can spare those bits; a 64-bit element sends them in a second word.

#ifndef CC_CUDA_LINK_CUH_
#define CC_CUDA_LINK_CUH_

#include <cstdint>
#include <cstring>
#include <cuda/atomic>

#include "cc/cuda/plan.h"
#include "cc/cuda/stretch.cuh"

namespace keras_scan::cuda {

template <class Combiner, class Element>
class Link {
  using Scalar = Accumulator<Combiner, Element>;
  using Bits = std::conditional_t<sizeof(Scalar) == 8, uint64_t, uint32_t>;
  static constexpr int kSpareBits = 64 - 8 * sizeof(Scalar);
  static constexpr int kWordsPerField = LinkWords(sizeof(Element));

 public:
  using Carry = Stretch<Combiner, Scalar>;
  static constexpr int kWords = Combiner::kFields * kWordsPerField;

  // The words must start as 0.
  __device__ static void Publish(Carry carry, uint64_t* words) {
    const uint64_t state = carry.restarts ? kRestarts : kWritten;
    KS_UNROLL for (int w = 0; w < kWords; ++w) {
      Bits bits;
      memcpy(&bits, &carry.summary.field[w / kWordsPerField], sizeof(bits));
      const uint64_t payload = uint64_t{bits} << (w % kWordsPerField == 0 ? kSpareBits : 62);
      Word(words[w]).store((payload & ~kState) | state, ::cuda::memory_order_relaxed);
    }
  }

  __device__ static Carry Await(uint64_t* words) {
    uint64_t seen[kWords];
    while (true) {
      uint64_t state = kWritten;
      KS_UNROLL for (int w = 0; w < kWords; ++w) {
        state &= seen[w] = Word(words[w]).load(::cuda::memory_order_relaxed);
      }
      if (state == kWritten) break;
      __nanosleep(kPollNanoseconds);
    }
    Carry carry{{}, (seen[0] & kState) == kRestarts};
    KS_UNROLL for (int f = 0; f < Combiner::kFields; ++f) {
      Bits bits = (seen[f * kWordsPerField] & ~kState) >> kSpareBits;
      if constexpr (kWordsPerField == 2) bits |= seen[2 * f + 1] >> 62;
      memcpy(&carry.summary.field[f].value, &bits, sizeof(bits));
    }
    return carry;
  }

 private:
  using Word = ::cuda::atomic_ref<uint64_t, ::cuda::thread_scope_device>;
  static constexpr uint64_t kWritten = 1, kRestarts = 3, kState = 3;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LINK_CUH_
