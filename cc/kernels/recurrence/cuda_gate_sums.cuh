// The gradient of gates that repeat, on a GPU. No step's share is ever stored.
//
// Each gate has several sums, which take its shares in turn, and are added up in a second kernel.
// Neighbouring threads read neighbouring elements: either they have neighbouring gates, or a whole
// warp has one sum.

#ifndef CC_KERNELS_RECURRENCE_CUDA_GATE_SUMS_CUH_
#define CC_KERNELS_RECURRENCE_CUDA_GATE_SUMS_CUH_

#include <algorithm>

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
  }

  int team;        // Threads for each sum.
  int64_t copies;  // Sums for each gate.
};

template <class T, class G, class Total = Accumulator<Affine, T>>
__device__ NumberFor<Total> ShareAt(const GateShares<T, G>& shares, const Route& route,
                                    int64_t offset) {
  using V = NumberFor<Total>;
  const View& view = route.view;
  const int64_t step = offset / view.inner, line = step / view.length;
  const int64_t position = step - line * view.length,
                live_length = route.boundaries.LiveLength(view);
  if (position >= live_length) return V(0);
  const int above = route.reverse;
  const bool opens = position == (above ? live_length - 1 : 0) ||
                     route.boundaries.LiesBelow(step + above, position + above);
  Site<Total> at{0, 0, false, {}, {opens}, {opens && route.HasStateAt(position, live_length)}};
  if (at.has_state.value) at.state_offset = route.StateOffset(line, position) + offset % view.inner;
  const V before = opens ? V(0) : at.Load(shares.h + offset - route.stride());
  return GateGradient(at, at.Load(shares.db + offset), before, shares.initial);
}

template <class T, class G, class Total>
__global__ void SumShares(const GateShares<T, G> shares, const Route route,
                          const Broadcast broadcast, const SumPlan plan, Total* sums) {
  const int64_t sum = ThreadIndex() / plan.team, member = ThreadIndex() % plan.team;
  const int64_t copy = sum / broadcast.sources(), gate = sum % broadcast.sources();
  if (copy >= plan.copies) return;
  auto own = Stretch<Sum, Total>::Empty();
  auto& total = own.aggregate.field[0];
  for (int64_t i = copy * plan.team + member; i < broadcast.repeats();
       i += plan.copies * plan.team) {
    total = total + ShareAt(shares, route, broadcast.Reader(gate, i));
  }
  if (plan.team > 1) own = WarpScan(own, 1);
  if (member == plan.team - 1) sums[sum] = ElementOf<Total>(total);
}

template <class Total, class G>
__global__ void AddCopies(const Total* sums, int64_t copies, int64_t gates, G* da) {
  using V = NumberFor<Total>;
  if (ThreadIndex() >= gates) return;
  V total(0);
  for (int64_t copy = 0; copy < copies; ++copy) {
    total = total + NumberOf<V>(sums[copy * gates + ThreadIndex()]);
  }
  da[ThreadIndex()] = ElementOf<G>(total);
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
  stream.ForEach(AddCopies<Total, G>, gates, sums, plan.copies, gates, shares.da);
}

}  // namespace keras_scan::cuda

#endif  // CC_KERNELS_RECURRENCE_CUDA_GATE_SUMS_CUH_
