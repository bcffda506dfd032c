// A stretch as 64-bit words, which one block publishes and others poll.
//
// The two lowest bits of every word are 0 until it is written, and then give the flags. So a reader
// needs no signal and no fence, and has the value one trip to memory after it was stored. A float64
// that carries a narrower scan can spare those bits; a 64-bit element sends them in a second word.

#ifndef CC_CUDA_DEVICE_TILE_STATE_CUH_
#define CC_CUDA_DEVICE_TILE_STATE_CUH_

#include <cstdint>
#include <cstring>
#include <cuda/atomic>

#include "cc/cuda/device_plan.h"
#include "cc/cuda/stretch.cuh"

namespace keras_scan::cuda {

template <class Combiner, class Element>
class TileState {
  using Scalar = Accumulator<Combiner, Element>;
  using Bits = std::conditional_t<sizeof(PartOf<Scalar>) == 8, uint64_t, uint32_t>;
  static constexpr int kSpareBits = 64 - 8 * sizeof(Bits);
  static constexpr int kWordsPerPart = StateWords(sizeof(PartOf<Element>));

 public:
  using Carry = Stretch<Combiner, Scalar>;
  static constexpr int kWords = Carry::S::kParts * kWordsPerPart;

  // The words must start as 0.
  __device__ static void Publish(Carry carry, uint64_t* words) {
    // After a restart, no other flag matters.
    const uint64_t state = 1 + (carry.restarts() ? uint32_t{kHasRestart} : carry.flags);
    KS_UNROLL for (int w = 0; w < kWords; ++w) {
      Bits bits;
      memcpy(&bits, &carry.aggregate.part(w / kWordsPerPart), sizeof(bits));
      const uint64_t payload = uint64_t{bits} << (w % kWordsPerPart == 0 ? kSpareBits : 62);
      Word(words[w]).store((payload & ~kState) | state, ::cuda::memory_order_relaxed);
    }
  }

  __device__ static Carry Await(uint64_t* words) {
    uint64_t seen[kWords];
    while (true) {
      bool is_whole = true;
      KS_UNROLL for (int w = 0; w < kWords; ++w) {
        seen[w] = Word(words[w]).load(::cuda::memory_order_relaxed);
        is_whole &= (seen[w] & kState) != 0;
      }
      if (is_whole) break;
      __nanosleep(kPollNanoseconds);
    }
    Carry carry{{}, static_cast<uint32_t>(seen[0] & kState) - 1};
    KS_UNROLL for (int p = 0; p < Carry::S::kParts; ++p) {
      Bits bits = (seen[p * kWordsPerPart] & ~kState) >> kSpareBits;
      if constexpr (kWordsPerPart == 2) bits |= seen[2 * p + 1] >> 62;
      memcpy(&carry.aggregate.part(p).value, &bits, sizeof(bits));
    }
    return carry;
  }

 private:
  using Word = ::cuda::atomic_ref<uint64_t, ::cuda::thread_scope_device>;
  static constexpr uint64_t kState = 3;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_TILE_STATE_CUH_
