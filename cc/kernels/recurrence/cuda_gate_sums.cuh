// The gradient of gates that repeat, on a GPU. No step's share is ever stored.
//
// Each gate has several sums, each of a range of its shares, which are added up in a second kernel.
// Neighbouring threads read neighbouring elements: either they have neighbouring gates, or a whole
// warp has one sum.

#ifndef CC_KERNELS_RECURRENCE_CUDA_GATE_SUMS_CUH_
#define CC_KERNELS_RECURRENCE_CUDA_GATE_SUMS_CUH_

#include <algorithm>

#include "cc/cuda/device_column_sums.cuh"
#include "cc/cuda/lane_site.cuh"
#include "cc/cuda/stream.cuh"
#include "cc/cuda/stretch.cuh"
#include "cc/cuda/warp_scan.cuh"
#include "cc/kernels/recurrence/call.h"
#include "cc/kernels/recurrence/passes.h"

namespace keras_scan::cuda {

struct SumPlan {
  explicit SumPlan(const Broadcast& broadcast) {
    team =
        !broadcast.keeps_innermost() && 2 * broadcast.innermost_size() >= kWarpSize ? kWarpSize : 1;
    copies =
        std::min(kSummingThreads / broadcast.sources(), broadcast.repeats() / kMinSharesInASum) /
        team;
    copies = std::clamp<int64_t>(copies, 1, kMaxCopiesOfSums);
    shares = RoundUp(CeilDiv(broadcast.repeats(), copies), team);
  }

  int team;        // Threads for each sum.
  int64_t copies;  // Sums for each gate.
  int64_t shares;  // In each sum.
};

// The steps from some element's on that stand alike in their segments, as far as is easy to tell.
struct AlikeSteps {
  AlikeSteps() = default;
  __device__ AlikeSteps(const Route& route, int64_t offset) {
    const View& view = route.view;
    const Boundaries& boundaries = route.boundaries;
    const int64_t step = offset / view.inner, line = step / view.length;
    const int64_t position = step - line * view.length, live_length = boundaries.LiveLength(view);
    const int above = route.reverse;
    is_live = position < live_length;
    opens = is_live && (position == (above ? live_length - 1 : 0) ||
                        boundaries.LiesBelow(step + above, position + above));
    has_state = opens && route.HasStateAt(position, live_length);
    if (has_state) to_state = route.StateOffset(line, position) - step * view.inner;

    int64_t row_end = live_length;
    if (boundaries.source == Boundaries::kRowSplits && boundaries.rows() > 0) {
      const int64_t split = boundaries.values[boundaries.RowAt(position) + 1];
      row_end = split < row_end ? split : row_end;
    }
    const bool is_alone =
        opens || boundaries.source == Boundaries::kSegmentIds || row_end <= position + above;
    end = (step + (is_alone ? 1 : row_end - above - position)) * view.inner;
  }

  int64_t end = 0, to_state = 0;  // In elements: their end, and from one of them to its state.
  bool is_live = false, opens = false, has_state = false;
};

// Adds up shares at rising offsets.
template <class T, class G, class Total>
class ShareSum {
  using V = NumberFor<Total>;
  static constexpr int kAtOnce = kShareBytesInFlight / sizeof(Total);

 public:
  __device__ ShareSum(const GateShares<T, G>& shares, const Route& route)
      : shares_(shares), route_(route) {}

  __device__ void Add(int64_t offset, int64_t stride, int64_t end) {
    KS_NO_UNROLL while (offset < end) {
      if (offset >= steps_.end) steps_ = AlikeSteps(route_, offset);
      const int64_t alike_end = end < steps_.end ? end : steps_.end;
      if (steps_.is_live && !steps_.opens) {
        KS_NO_UNROLL for (; offset + (kAtOnce - 1) * stride < alike_end;
                          offset += kAtOnce * stride) {
          AddInnerShares<kAtOnce>(offset, stride);
        }
        KS_NO_UNROLL for (; offset < alike_end; offset += stride) AddInnerShares<1>(offset, stride);
      } else {
        if (steps_.has_state) AddShareOfState(offset);
        offset += stride;
      }
    }
  }

  V total = V(0);

 private:
  template <int kCount>
  __device__ __forceinline__ void AddInnerShares(int64_t offset, int64_t stride) {
    T db[kCount], h_before[kCount];
    KS_UNROLL for (int i = 0; i < kCount; ++i, offset += stride) {
      db[i] = shares_.db[offset], h_before[i] = shares_.h[offset - route_.stride()];
    }
    KS_UNROLL for (int i = 0; i < kCount; ++i) {
      total = total + GateGradient(Site<Total>{}, NumberOf<V>(db[i]), NumberOf<V>(h_before[i]),
                                   shares_.initial);
    }
  }

  __device__ void AddShareOfState(int64_t offset) {
    const Site<Total> at{0, 0, false, {}, {true}, {true}, offset + steps_.to_state};
    total = total + GateGradient(at, at.Load(shares_.db + offset), V(0), shares_.initial);
  }

  const GateShares<T, G>& shares_;
  const Route& route_;
  AlikeSteps steps_;
};

template <class T, class G, class Total>
__global__ void SumShares(const GateShares<T, G> shares, const Route route,
                          const Broadcast broadcast, const SumPlan plan, Total* sums) {
  const int64_t sum = ThreadIndex() / plan.team, member = ThreadIndex() % plan.team;
  const int64_t copy = sum / broadcast.sources(), gate = sum % broadcast.sources();
  if (copy >= plan.copies) return;
  ShareSum<T, G, Total> own(shares, route);
  const int64_t end = (copy + 1) * plan.shares;
  for (int64_t i = copy * plan.shares; i < end && i < broadcast.repeats();) {
    const auto [offset, stride, evenly_spaced] = broadcast.ReadersFrom(gate, i);
    const int64_t count = evenly_spaced < end - i ? evenly_spaced : end - i;
    own.Add(offset + member * stride, plan.team * stride, offset + count * stride);
    i += count;
  }
  Stretch<Sum, Total> of_team{{own.total}, 0};
  if (plan.team > 1) of_team = WarpScan(of_team, 1);
  if (member == plan.team - 1) sums[sum] = ElementOf<Total>(of_team.aggregate.field[0]);
}

template <class T, class G>
void LaunchGateSums(const GateShares<T, G>& shares, const recurrence::RecurrenceCall& call,
                    void* workspace, Stream& stream) {
  using Total = Accumulator<Affine, T>;
  const Broadcast& broadcast = call.job.broadcast;
  const SumPlan plan(broadcast);
  const int64_t gates = broadcast.sources();
  auto* sums = static_cast<Total*>(workspace);
  stream.ForEach(SumShares<T, G, Total>, plan.copies * gates * plan.team, shares, call.route,
                 broadcast, plan, sums);
  LaunchColumnSums<Total, Total>({sums, plan.copies, gates, gates}, shares.da, stream);
}

}  // namespace keras_scan::cuda

#endif  // CC_KERNELS_RECURRENCE_CUDA_GATE_SUMS_CUH_
