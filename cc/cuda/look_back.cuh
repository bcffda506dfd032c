// Carries between tiles, in one pass, with the same bits on every run.
//
// The usual look-back joins whatever earlier tiles happen to have finished, so its rounding varies.
// This one follows a fixed tree. Written in base 8, a tile's number says what lies before it: for
// each digit d at level k, d groups of 8^k tiles. The last tile of a group publishes the group's
// total, for which it needs only lower levels, so no chain of waits is longer than the tree is
// deep. Tiles are numbered as their blocks start, so a block waits only for running ones.

#ifndef CC_CUDA_LOOK_BACK_CUH_
#define CC_CUDA_LOOK_BACK_CUH_

#include <cuda/atomic>

#include "cc/cuda/plan.h"
#include "cc/cuda/warp_scan.cuh"

namespace keras_scan::cuda {

// A scan's place in the workspace. The flags start at 0.
struct Links {
  uint32_t* next_ticket;
  uint32_t* flags;
  void* totals;
};

// S summarises one channel. Thread c of the block works for channel c of the tile.
template <class C, class S, int kMaxChannels>
class LookBack {
 public:
  struct Shared {
    S summaries[kLevels][kMaxChannels];
    bool restarts[kLevels];
  };

  __device__ LookBack(Shared& shared, const Links& links, const Tiling& tiling, uint32_t step_tile,
                      uint32_t channel_tile)
      : shared_(shared),
        flags_(links.flags + channel_tile * tiling.step_tiles),
        totals_(static_cast<S*>(links.totals) + channel_tile * tiling.step_tiles * tiling.channels),
        channels_(tiling.channels),
        tile_(step_tile) {}

  // Publishes this tile and, if `needs_carry`, returns all that precedes it. Every thread of the
  // block calls this, with the same `needs_carry` and `own.restarts`.
  __device__ __forceinline__ S Exchange(Stretch<S> own, bool needs_carry) const {
    const int level = threadIdx.x / kWarpSize, channel = threadIdx.x;
    // The levels whose groups end with this tile. After a restart, what they hold does not count.
    int ending = 0;
    while (!own.restarts && ending < kLevels && Digit(ending) == kRadix - 1) ++ending;

    if (level < ending) Gather(level);
    __syncthreads();
    Stretch<S> group = own;
    if (channel < channels_) {
      KS_NO_UNROLL for (int k = 0; k < ending; ++k) group = Then<C>(Gathered(k), group);
      totals_[int64_t{tile_} * channels_ + channel] = group.summary;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      Flag(flags_[tile_]).store(group.restarts ? kRestarts : kReady, ::cuda::memory_order_release);
    }

    if (needs_carry && level >= ending) Gather(level);
    __syncthreads();
    Stretch<S> carry = own;  // Replaced by the first level that has any tiles.
    if (needs_carry && channel < channels_) {
      bool is_first = true;
      KS_NO_UNROLL for (int k = 0; k < kLevels; ++k) {
        if (Digit(k) == 0) continue;
        carry = is_first ? Gathered(k) : Then<C>(Gathered(k), carry);
        is_first = false;
      }
    }
    return carry.summary;
  }

 private:
  using Flag = ::cuda::atomic_ref<uint32_t, ::cuda::thread_scope_device>;
  enum State : uint32_t { kPending, kReady, kRestarts };
  static constexpr int kRadix = 1 << kRadixBits;

  __device__ int Digit(int level) const { return tile_ >> (kRadixBits * level) & (kRadix - 1); }

  // The tile that publishes the given one of the groups before this tile's at a level.
  __device__ uint32_t Publisher(int level, int group) const {
    const int shift = kRadixBits * level;
    return (((tile_ >> shift) - Digit(level) + group + 1) << shift) - 1;
  }

  __device__ Stretch<S> Gathered(int level) const {
    return {shared_.summaries[level][threadIdx.x], shared_.restarts[level]};
  }

  // One warp waits for a level's groups and joins them.
  __device__ __forceinline__ void Gather(int level) const {
    const int groups = Digit(level), thread = threadIdx.x % kWarpSize;
    if (groups == 0) return;
    uint32_t state = kPending;
    while (thread < groups && state == kPending) {
      state = Flag(flags_[Publisher(level, thread)]).load(::cuda::memory_order_acquire);
    }
    __syncwarp();  // Orders every thread's loads after the flags that the others saw.
    const uint32_t restarts = __ballot_sync(kAllLanes, state == kRestarts);
    const int start = 31 - __clz(restarts | 1);
    if (thread == 0) shared_.restarts[level] = restarts != 0;

    KS_NO_UNROLL for (int channel = thread; channel < channels_; channel += kWarpSize) {
      const auto load = [&](int group) {
        const int bounded = group < groups ? group : groups - 1;
        return totals_[int64_t{Publisher(level, bounded)} * channels_ + channel];
      };
      // Loads run two groups ahead of the joins, to overlap their latencies.
      S total = load(start), next = load(start + 1), after_next = load(start + 2);
      KS_NO_UNROLL for (int group = start + 1; group < groups; ++group) {
        const S loaded = load(group + 2);
        total = C::Join(total, next);
        next = after_next;
        after_next = loaded;
      }
      shared_.summaries[level][channel] = total;
    }
  }

  Shared& shared_;
  uint32_t* flags_;
  S* totals_;
  int channels_;
  uint32_t tile_;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LOOK_BACK_CUH_
