// What the CPU's two walkers share: the order in which a piece's steps are taken.
//
// Steps are of three kinds. Plain ones lie inside a segment, and test nothing. Marked ones may
// restart, and select by the marks instead of branching, so tiny rows cost no wrong guess. A stop
// goes alone. With vectors of 4 steps, and a row that opens at each capital:
//
//   A  a  aaaa aaaa  aaBb bCDd dEee  eeee eeee  e   e
//   stops   plain        marked        plain  marked stop
//
// Summaries and sites are never const locals: GCC 12 would keep those in memory.
//
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_H_
#define CC_CPU_TASK_WALKER_H_

#include "cc/core/pass.h"
#include "cc/core/prefetch.h"
#include "cc/cpu/lane_math.h"
#include "cc/cpu/vector_site.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// Derived keeps the carry. It has WalkPlain, WalkMarked, WalkAlone and steps_in_a_vector.
template <class Pass, class Derived>
class Walker {
 public:
  using C = typename Pass::Combiner;
  using V = LanesFor<C, typename Pass::Element>;
  using S = Summary<V, C::kFields>;
  static constexpr int64_t kLanes = PartOf<V>::kCount;

  static Kernel KernelFor(const Pass& pass) {
    return {&pass, Derived::Walk, Derived::Total, PrependCarry, C::kHoldsPositions};
  }

 protected:
  // Common shapes have loops of their own. For all types, that would take too long to compile.
  static constexpr bool kIsTuned = std::is_same_v<typename Pass::Element, float> &&
                                   !C::kHoldsPositions && HWY_TARGET != HWY_SSE2;
  static constexpr int kInCacheLine = kCacheLineBytes / sizeof(typename Pass::Element);

  KS_INLINE Walker(const void* pass, const Route& route, const Piece& piece)
      : pass_(*static_cast<const Pass*>(pass)),
        marks_(piece.marks),
        stride_(route.stride()),
        width_(piece.width),
        channel_(piece.channel),
        offset_(marks_.first_in_memory() * route.view.inner + piece.channel),
        stores_ahead_(stride_ * std::max(CeilDiv(kPrefetchElements, width_),
                                         C::kIsStaged ? kStageVectors : 1)),
        loads_ahead_(piece.steps_ahead > 0 ? stride_ * piece.steps_ahead : stores_ahead_),
        prefetches_(PrefetchesStreams() || !IsStream(route, piece)),
        skips_first_(route.skips_first) {
    if (C::kHoldsPositions) CountPositionsFrom(piece.begin, marks_.PositionOf(route, piece.begin));
  }

  KS_INLINE void WalkSteps(int64_t step, int64_t end) {
    const Stop *stop = marks_.stops().data(), *last = stop + marks_.stops().size();
    while (stop < last && stop->step < step) ++stop;
    for (;; step = stop++->step + 1) {
      const bool meets_stop = stop < last && stop->step < end;
      WalkBetweenStops(step, meets_stop ? stop->step : end);
      if (!meets_stop) return;
      CountPositionsFrom(stop->step, stop->position);
      if (skips_first_ && marks_.IsSkipped(stop->step)) {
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
    return marks_.NextRestart(step, end + Pass::kSeesLast) - Pass::kSeesLast;
  }

  // Whether the next restart is so near that going back to plain steps would not pay.
  KS_INLINE bool IsCrowded(int64_t step) const {
    if (!C::kIsStaged) return marks_.RestartsFrom(step) >> Pass::kSeesLast != 0;
    const int64_t near = std::min(step + kMinPlainStagedSteps, marks_.steps());
    return marks_.NextRestart(step, near) < near;
  }

  KS_INLINE int64_t OffsetOf(int64_t step) const { return offset_ + step * stride_; }
  KS_INLINE int64_t PositionOf(int64_t step) const {
    return C::kHoldsPositions ? position_ + (stride_ < 0 ? -step : step) : 0;
  }

  KS_INLINE void PrefetchFor(int64_t offset) const {
    if (prefetches_) Prefetch<V, Uniform>(pass_, offset, loads_ahead_, stores_ahead_);
  }

  // For a total. Fetching the outputs too would leave memory nothing to do during the scan.
  KS_INLINE void PrefetchLoadsFor(int64_t offset) const {
    if (prefetches_) pass_.Load(PrefetchSite<V, Uniform>{offset, loads_ahead_});
  }

  const Pass pass_;
  const Marks& marks_;
  const int64_t stride_, width_;

 private:
  static bool PrependCarry(const void* earlier, void* later, int64_t width) {
    for (int64_t i = 0; i * kLanes < width; ++i) {
      S& carry = static_cast<S*>(later)[i];
      carry = C::Join(static_cast<const S*>(earlier)[i], carry);
      if constexpr (kMayOverflow<C, typename Pass::Element>) {
        if (Any(IsNaN(C::Value(carry) - C::Value(carry)))) return false;
      }
    }
    return true;
  }

  // Whether the CPU can foresee what to fetch. It misses loads of part of a vector, too.
  static KS_INLINE bool IsStream(const Route& route, const Piece& piece) {
    const bool loads_whole_vectors = piece.width > kLanes || int(kLanes) % int(piece.width) == 0;
    return piece.steps_ahead == 0 && piece.width == route.view.inner && loads_whole_vectors;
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
    for (int64_t step = begin; (step = marks_.NextSkipped(step, end)) < end; ++step) {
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

  KS_INLINE void CountPositionsFrom(int64_t step, int64_t position) {
    position_ = position - (stride_ < 0 ? -step : step);
  }

  const int64_t channel_;
  const int64_t offset_;                      // Of step 0.
  const int64_t stores_ahead_, loads_ahead_;  // From a site to what is prefetched with it.
  const bool prefetches_, skips_first_;
  int64_t position_ = 0;  // That step 0 would have, if it were in the current row.
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_H_
