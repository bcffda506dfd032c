// The gradient of gates that repeat, on a CPU. No step's share is ever stored.
// Included after simd_begin.h.

#ifndef CC_KERNELS_RECURRENCE_CPU_GATE_SUMS_H_
#define CC_KERNELS_RECURRENCE_CPU_GATE_SUMS_H_

#include "cc/cpu/vector_site.h"
#include "cc/kernels/recurrence/cpu.h"
#include "cc/kernels/recurrence/passes.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class T, class G>
class GateSums {
  using V = LanesFor<Affine, T>;
  using Total = Accumulator<Affine, T>;
  static constexpr int64_t kLanes = PartOf<V>::kCount;

 public:
  GateSums(const GateShares<T, G>& shares, const recurrence::RecurrenceCall& call, void* workspace)
      : shares_(shares),
        route_(call.route),
        broadcast_(call.job.broadcast),
        plan_(broadcast_),
        sums_(static_cast<Total*>(workspace)) {}

  void Run(const Threads& threads) const {
    const int64_t gates = broadcast_.sources(), size = route_.view.size();
    std::fill_n(sums_, plan_.copies * gates, Total{});
    ParallelFor(threads, CeilDiv(size, plan_.span) * plan_.copies, [&](int64_t task) {
      const int64_t copy = task % plan_.copies, start = task / plan_.copies * plan_.span;
      const int64_t each = CeilDiv(plan_.span, plan_.copies), low = start + copy * each;
      AddElements(low, std::min({low + each, start + plan_.span, size}), sums_ + copy * gates);
    });
    ForEachVector(gates, [&](int64_t gate, int64_t count, auto is_full) KS_INLINE_LAMBDA {
      V sum(0);
      for (int64_t copy = 0; copy < plan_.copies; ++copy) {
        sum = sum + LoadLanes<V, is_full>(sums_ + copy * gates + gate, count);
      }
      StoreLanes<is_full>(sum, shares_.da + gate, count);
    });
  }

 private:
  template <class Visitor>
  static KS_INLINE void ForEachVector(int64_t elements, Visitor visit) {
    int64_t done = 0;
    for (; done + kLanes <= elements; done += kLanes) visit(done, kLanes, std::true_type());
    if (done < elements) visit(done, elements - done, std::false_type());
  }

  void AddElements(int64_t low, int64_t high, Total* sums) const {
    const View& view = route_.view;
    const int64_t inner = view.inner, live_length = route_.boundaries.LiveLength(view);
    ForEachSegment(
        view, route_.boundaries, low / inner, CeilDiv(high, inner), [&](Segment segment) {
          const int64_t line = segment.line * view.length * inner;
          const int64_t first = route_.reverse ? segment.end - 1 : segment.begin;
          if (route_.HasStateAt(first, live_length)) {
            const int64_t begin = line + first * inner;
            const int64_t state = (segment.line * route_.boundaries.rows() + segment.row) * inner;
            Add<true>(std::max(begin, low), std::min(begin + inner, high), state - begin, sums);
          }
          const int64_t begin = line + (segment.begin + !route_.reverse) * inner;
          const int64_t end = line + (segment.end - route_.reverse) * inner;
          Add<false>(std::max(begin, low), std::min(end, high), 0, sums);
        });
  }

  // Adds the shares of elements that all have a step before them, or all have a state.
  template <bool kHasState>
  void Add(int64_t offset, int64_t end, int64_t to_state, Total* sums) const {
    const GateShares<T, G> shares = shares_;
    const int64_t stride = -route_.stride(), width = broadcast_.innermost_size();
    const auto share = [&](int64_t offset, int64_t count, auto is_full) KS_INLINE_LAMBDA {
      const Site<V, is_full> at{offset,      count,       stride,           {},
                                {kHasState}, {kHasState}, offset + to_state};
      return GateGradient(at, at.Load(shares.db), at.After(shares.h), shares.initial);
    };
    while (offset < end) {
      const Broadcast::Run run = broadcast_.RunAt(offset);
      const int64_t length = std::min(run.length, end - offset);
      Total* gates = sums + run.source;
      if (!broadcast_.keeps_innermost()) {
        V sum(0);
        ForEachVector(length, [&](int64_t i, int64_t count, auto is_full) KS_INLINE_LAMBDA {
          sum = sum + share(offset + i, count, is_full);
        });
        AddLanes(sum, *gates);
        offset += length;
        continue;
      }
      // A vector of sums stays in registers over several rounds of the same gates.
      int64_t rounds = 1;
      if (length == width) {
        rounds = std::min(run.rounds,
                          CeilDiv(std::min(end - offset - width + 1, kPrefetchElements), width));
      }
      ForEachVector(length, [&](int64_t i, int64_t count, auto is_full) KS_INLINE_LAMBDA {
        V sum = LoadLanes<V, is_full>(gates + i, count);
        for (int64_t round = 0; round < rounds; ++round) {
          sum = sum + share(offset + round * width + i, count, is_full);
        }
        StoreLanes<is_full>(sum, gates + i, count);
      });
      offset += rounds * length;
    }
  }

  static KS_INLINE void AddLanes(V lanes, Total& total) {
    const typename PartOf<V>::Tag tag;
    if constexpr (kIsComplex<V>) {
      total.real += hn::ReduceSum(tag, lanes.real.raw);
      total.imag += hn::ReduceSum(tag, lanes.imag.raw);
    } else {
      total += hn::ReduceSum(tag, lanes.raw);
    }
  }

  const GateShares<T, G> shares_;
  const Route& route_;
  const Broadcast& broadcast_;
  const recurrence::SumPlan plan_;
  Total* sums_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_KERNELS_RECURRENCE_CPU_GATE_SUMS_H_
