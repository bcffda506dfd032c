// Scans one stretch a thread across a block, for any number of interleaved channels.
//
// Thread t holds channel t % channels. The threads of a channel first scan within their *group*,
// by shuffles. A group is a warp, or one thread of each channel if those are more than a warp.

#ifndef CC_CUDA_BLOCK_SCAN_CUH_
#define CC_CUDA_BLOCK_SCAN_CUH_

#include "cc/cuda/block_tile.cuh"
#include "cc/cuda/stretch.cuh"
#include "cc/cuda/warp_scan.cuh"

namespace keras_scan::cuda {

// Call the three steps in order, with a barrier after each of the first two.
template <class Stretch>
class BlockScan {
 public:
  using Shared = Stretches<Stretch, kThreads>;  // By group, then channel.

  // Each channel has `count` stretches. The threads beyond them give empty ones.
  __device__ BlockScan(Shared& shared, const Tiling& tiling, const Seat& seat, int count)
      : totals_(shared),
        channels_(tiling.channels),
        groups_(channels_ > kWarpSize ? count : (count * channels_ + kWarpSize - 1) / kWarpSize),
        slot_(channels_ > kWarpSize ? threadIdx.x : Warp() * channels_ + seat.channel) {}

  __device__ __forceinline__ void ScanGroups(Stretch own) {
    if (channels_ <= kWarpSize && Warp() >= groups_) return;
    own = WarpScan(own, channels_);
    earlier_in_group_ = ShuffleUp(own, channels_ % kWarpSize);
    if (Lane() + channels_ >= kWarpSize) totals_.Set(slot_, own);
  }

  // For the first thread of each channel. Returns the channel's total.
  __device__ __forceinline__ Stretch JoinGroups() const {
    Stretch total = totals_[threadIdx.x];
    KS_NO_UNROLL for (int group = 1; group < groups_; ++group) {
      total = total.Then(totals_[group * channels_ + threadIdx.x]);
      totals_.Set(group * channels_ + threadIdx.x, total);
    }
    return total;
  }

  // Extends what precedes the block up to this thread.
  __device__ __forceinline__ Stretch Extend(Stretch carry) const {
    if (slot_ >= channels_) carry = carry.Then(totals_[slot_ - channels_]);
    return Lane() >= channels_ ? carry.Then(earlier_in_group_) : carry;
  }

 private:
  Shared& totals_;
  const int channels_, groups_, slot_;
  Stretch earlier_in_group_ = {};
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_BLOCK_SCAN_CUH_
