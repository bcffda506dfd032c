// Carries between tiles, in one pass, with the same bits on every run.
//
// The usual look-back joins whatever earlier tiles happen to have finished, so its rounding varies.
// This one follows a fixed tree. Written in base 8, a tile's number says what lies before it: for
// each digit d at level k, d spans of 8^k tiles. The last tile of a span publishes the span's
// total, for which it needs only lower levels, so no chain of waits is longer than the tree is
// deep. Tiles are numbered as their blocks start, so a block waits only for running ones.
//
// In octal, tile 123 reads the states of 122, 121 and 120, which are those tiles' own totals; of
// 117 and 107, which each total 8 tiles; and of 77, which totals 64.

#ifndef CC_CUDA_DEVICE_LOOK_BACK_CUH_
#define CC_CUDA_DEVICE_LOOK_BACK_CUH_

#include "cc/cuda/block_scan.cuh"
#include "cc/cuda/device_tile_state.cuh"

namespace keras_scan::cuda {

// A scan's place in the workspace, which starts as 0.
struct TileStates {
  uint32_t* next_ticket = nullptr;
  uint64_t* words = nullptr;  // By tile, channel and word.

  TileStates() = default;
  explicit TileStates(char* start)
      : next_ticket(reinterpret_cast<uint32_t*>(start)),
        words(reinterpret_cast<uint64_t*>(start + Tiling::kStatesStart)) {}
};

template <class Combiner, class Element>
class LookBack {
  using State = TileState<Combiner, Element>;

 public:
  using Carry = typename State::Carry;
  using Shared = typename BlockScan<Carry>::Shared;

  __device__ LookBack(Shared& shared, const TileStates& states, const Tiling& tiling,
                      const Tile& tile, const Seat& seat)
      : shared_(shared), states_(states), tiling_(tiling), tile_(tile), seat_(seat) {}

  // Publishes this tile and, if `needs_carry`, leaves all that precedes it in shared memory, by
  // channel. Every thread of the block calls this, with the same flags. The first of each channel
  // gives its total.
  __device__ __forceinline__ void Exchange(Carry total, bool restarts, bool needs_carry) const {
    int states = 0, in_span = 0;  // The nearest states are those of the span that this tile ends.
    bool ends_span = !restarts;   // After a restart, what they hold does not count.
    for (uint32_t digits = tile_.index_along; digits != 0; digits /= kRadix) {
      states += digits % kRadix;
      ends_span &= digits % kRadix == kRadix - 1;
      if (ends_span) in_span = states;
    }
    Carry carry = Carry::Empty();
    const bool reached_restart = Gather(0, in_span, carry);
    if (seat_.run == 0) {
      State::Publish(in_span > 0 ? carry.Then(total) : total, WordsOf(tile_.index_along));
    }
    if (!needs_carry) return;
    if (!reached_restart) Gather(in_span, states, carry);
    if (seat_.run == 0) shared_.Set(seat_.channel, carry);
  }

 private:
  __device__ uint64_t* WordsOf(uint32_t index_along) const {
    const int64_t tile = index_along * tiling_.tiles_across + tile_.index_across;
    return states_.words + (tile * tiling_.channels + seat_.channel) * State::kWords;
  }

  // The tile that publishes one of the states that this tile reads, counted from the nearest.
  __device__ uint32_t Publisher(uint32_t nth) const {
    uint32_t spans = tile_.index_along, span_tiles = 1;
    for (; nth >= spans % kRadix; spans /= kRadix, span_tiles *= kRadix) nth -= spans % kRadix;
    return (spans - nth) * span_tiles - 1;
  }

  // Puts states [begin, end) in front of `carry`, with a thread for each state and channel. Stops,
  // and returns true, once a segment starts in one.
  __device__ __forceinline__ bool Gather(int begin, int end, Carry& carry) const {
    KS_NO_UNROLL for (; begin < end; begin += tiling_.runs) {
      const int count = end - begin < tiling_.runs ? end - begin : tiling_.runs;
      Carry state = Carry::Empty();
      if (seat_.run < count)
        state = State::Await(WordsOf(Publisher(begin + count - 1 - seat_.run)));
      BlockScan<Carry> block(shared_, tiling_, seat_, count);
      block.ScanGroups(state);
      const bool restarts = __syncthreads_or(state.restarts());
      if (seat_.run == 0) carry = block.JoinGroups().Then(carry);
      if (restarts) return true;
      __syncthreads();
    }
    return false;
  }

  Shared& shared_;
  const TileStates& states_;
  const Tiling& tiling_;
  const Tile& tile_;
  const Seat& seat_;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_LOOK_BACK_CUH_
