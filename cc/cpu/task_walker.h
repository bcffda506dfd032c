// What the CPU's two walkers share: the order in which a piece's steps are taken.
//
// Steps are of three kinds. Plain ones lie inside a segment, and test nothing. Marked ones may
// restart, and select by the head flags instead of branching, so tiny rows cost no wrong guess. A
// stop goes alone. With vectors of 4 steps, and a row that opens at each capital:
//
//   A  a  aaaa aaaa  aaBb bCDd dEee  eeee eeee  e   e
//   stops   plain        marked        plain  marked stop
//
// Aggregates and sites are never const locals: GCC 12 would keep those in memory.
//
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_H_
#define CC_CPU_TASK_WALKER_H_

#include "cc/cpu/task_piece.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// Steps is PieceSteps, or derives from it. Derived keeps the carry. It has a kernel's Walk and
// Total, and WalkPlain, WalkMarked, WalkAlone and steps_in_a_vector.
template <class Steps, class Derived>
class Walker : public Steps {
  using Steps::CountPositionsFrom, Steps::OffsetOf, Steps::PositionOf;
  using Steps::kLanes, Steps::heads_, Steps::pass_, Steps::stride_, Steps::width_;
  using typename Steps::C, typename Steps::Pass, typename Steps::S, typename Steps::V;
  friend Derived;

 public:
  static Kernel KernelFor(const Pass& pass) {
    return {&pass, Derived::Walk, Derived::Total, PrependCarry, C::kHoldsPositions};
  }

 private:
  KS_INLINE Walker(const void* pass, const Route& route, const Piece& piece)
      : Steps(pass, route, piece), channel_(piece.channel), skips_first_(route.skips_first) {}

  KS_INLINE void WalkSteps(int64_t step, int64_t end) {
    const Stop *stop = heads_.stops().data(), *last = stop + heads_.stops().size();
    while (stop < last && stop->step < step) ++stop;
    for (;; step = stop++->step + 1) {
      const bool meets_stop = stop < last && stop->step < end;
      WalkBetweenStops(step, meets_stop ? stop->step : end);
      if (!meets_stop) return;
      CountPositionsFrom(stop->step, stop->position);
      if (skips_first_ && heads_.IsSkipped(stop->step)) {
        Fill(*stop);
      } else {
        derived().WalkAlone(*stop);
      }
    }
  }

  // Walks the vector of a stop's channels from `channel` on.
  template <bool kFull>
  KS_INLINE S WalkStop(const Stop& stop, int64_t channel, S carry) const {
    auto at = StopSite<kFull>(stop, channel);
    S step = pass_.Load(at), running = at.first ? step : C::Join(carry, step);
    pass_.Store(at, running);
    return running;
  }

  // The end of the plain steps from `step` on.
  KS_INLINE int64_t PlainEnd(int64_t step, int64_t end) const {
    return heads_.NextRestart(step, end + Pass::kSeesLast) - Pass::kSeesLast;
  }

  // Whether the next restart is so near that going back to plain steps would not pay.
  KS_INLINE bool IsCrowded(int64_t step) const {
    if (!C::kIsStaged) return heads_.RestartsFrom(step) >> Pass::kSeesLast != 0;
    const int64_t near = std::min(step + kMinPlainStagedSteps, heads_.steps());
    return heads_.NextRestart(step, near) < near;
  }

  static bool PrependCarry(const void* earlier, void* later, int64_t width,
                           [[maybe_unused]] double largest_term) {
    using T = typename Pass::Element;
    for (int64_t i = 0; i * kLanes < width; ++i) {
      S carry = static_cast<const S*>(earlier)[i];
      S& total = static_cast<S*>(later)[i];
      if constexpr (kMayUnderflow<C, T>) {
        const typename PartOf<V>::Mask in_use{
            hn::FirstN(typename PartOf<V>::Tag(), std::min(kLanes, width - i * kLanes))};
        if (Any(in_use & MayLackATerm<C>(carry, total, largest_term))) return false;
      }
      total = C::Join(carry, total);
      if constexpr (kMayOverflow<C, T> || kMayLeaveRange<C, T>) {
        if (Any(IsNotFinite(C::Value(total)))) return false;
      }
    }
    return true;
  }

  KS_INLINE Derived& derived() { return static_cast<Derived&>(*this); }

  KS_INLINE void WalkBetweenStops(int64_t begin, int64_t end) {
    for (int64_t step = begin; step < end;) {
      step = derived().WalkPlain(step, end);
      if (step == end) break;
      const int64_t marked_end = std::min(MarkedEnd(step, end), end);
      derived().WalkMarked(step, marked_end);
      step = marked_end;
    }
    if (!skips_first_) return;
    // Each skipped step was walked as a segment of its own.
    for (int64_t step = begin; (step = heads_.NextSkipped(step, end)) < end; ++step) {
      Fill({step, 0, -1, 0});
    }
  }

  KS_INLINE int64_t MarkedEnd(int64_t step, int64_t end) {
    const int64_t each = derived().steps_in_a_vector();
    if (!IsCrowded(step + each)) return step + each;
    do {
      step += kMarkedVectors * each;
    } while (step < end && IsCrowded(step));
    return step;
  }

  KS_INLINE void Fill(const Stop& stop) const {
    for (int64_t channel = 0; channel < width_; channel += kLanes) {
      pass_.Fill(StopSite<false>(stop, channel));
    }
  }

  template <bool kFull>
  KS_INLINE Site<V, kFull> StopSite(const Stop& stop, int64_t channel) const {
    return {OffsetOf(stop.step) + channel,
            std::min(kLanes, width_ - channel),
            stride_,
            {(stop.restarts & 1) != 0},
            {(stop.restarts & 2) != 0},
            {stop.state_offset >= 0},
            stop.state_offset + channel_ + channel,
            V(PositionOf(stop.step))};
  }

  const int64_t channel_;
  const bool skips_first_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_H_
