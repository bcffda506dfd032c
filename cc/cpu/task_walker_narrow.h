// The walker for steps that fit a vector.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_NARROW_H_
#define CC_CPU_TASK_WALKER_NARROW_H_

#include "cc/cpu/task_total_narrow.h"
#include "cc/cpu/task_walker.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class NarrowWalker : public Walker<NarrowSteps<Pass>, NarrowWalker<Pass>> {
  using Base = Walker<NarrowSteps<Pass>, NarrowWalker>;
  friend Base;
  using Base::kInCacheLine, Base::kLanes, Base::packing_, Base::pass_, Base::width_;
  using Base::kIsTuned, Base::kMaxLevels, Base::heads_;
  using typename Base::C, typename Base::S, typename Base::V;
  // Four steps and the one after them have so few patterns of restarts that a table holds them all.
  static constexpr bool kLooksUpCuts = kIsTuned && kLanes == 4;
  static constexpr int kPatterns = kLooksUpCuts ? 2 << kLanes : 1;
  static constexpr bool kMayDip = C::kNeverDips && std::is_same_v<typename Pass::Element, double>;

  static void Walk(const void* pass, const Route& route, const Piece& piece) {
    NarrowWalker walker(pass, route, piece);
    Cuts<V> cuts[kPatterns];
    for (int i = 0; kLooksUpCuts && piece.width == 1 && i < kPatterns; ++i) {
      cuts[i] = walker.packing_.CutsOf(i);
    }
    walker.cuts_ = cuts;
    walker.carry_ = *static_cast<S*>(piece.carry);
    walker.WalkSteps(piece.begin, piece.end);
    *static_cast<S*>(piece.carry) = walker.carry_;
  }

  static constexpr auto Total = NarrowTotal<Pass>::Run;

  KS_INLINE NarrowWalker(const void* pass, const Route& route, const Piece& piece)
      : Base(pass, route, piece) {}

  KS_INLINE int64_t steps_in_a_vector() const { return packing_.steps(); }

  // Takes whole vectors only, and returns the step after them. It may pass lone boundaries.
  KS_INLINE int64_t WalkPlain(int64_t begin, int64_t end) {
    if constexpr (kIsComplex<V>) {
      if (width_ == 1)
        begin = this->template WalkRuns<true>(begin, this->PlainEnd(begin, end), carry_);
    }
    return this->WithShape([&](auto is_full, auto levels)
                               KS_INLINE_LAMBDA { return WalkPlain<is_full>(begin, end, levels); });
  }

  template <bool kFull, class Levels>
  KS_INLINE int64_t WalkPlain(int64_t step, int64_t end, Levels levels) {
    const int64_t each = kIsTuned && kLanes == 4 && !kFull ? 1 : packing_.steps();
    const auto site = [&](int64_t from)
                          KS_INLINE_LAMBDA { return this->template SiteOf<kFull>(from, each); };
    for (;; step += each) {
      step = WalkVectors(step, this->PlainEnd(step, end) - each + 1, site, levels);
      // With one channel, leaving this loop for a lone boundary would cost several vectors' time.
      if (!kIsTuned || C::kIsStaged || Levels() != kMaxLevels) return step;
      if (step + each > end || this->IsCrowded(step + each)) return step;
      WalkFullMarked(step, step + each);
    }
  }

  // For one channel. It too takes whole vectors only.
  KS_INLINE int64_t WalkFullMarked(int64_t begin, int64_t end) {
    const auto site = [&](int64_t step) KS_INLINE_LAMBDA -> MarkedSite<V, true> {
      const uint32_t restarts = heads_.RestartsFrom(step);
      if (kLooksUpCuts)
        return {this->template SiteOf<true>(step, kLanes), cuts_[restarts % kPatterns]};
      return {this->template SiteOf<true>(step, kLanes), packing_.CutsOf(restarts)};
    };
    if constexpr (kIsTuned) return WalkVectors(begin, end - kLanes + 1, site, kMaxLevels);
    return begin;
  }

  KS_INLINE void WalkMarked(int64_t begin, int64_t end) {
    if (width_ == 1) begin = WalkFullMarked(begin, end);
    const auto site = [&](int64_t step) KS_INLINE_LAMBDA {
      const int64_t steps = std::min(packing_.steps(), end - step);
      return packing_.Marked(this->template SiteOf<false>(step, steps), steps,
                             heads_.RestartsFrom(step));
    };
    WalkVectors(begin, end, site, packing_.levels());
  }

  KS_INLINE void WalkAlone(const Stop& stop) {
    carry_ = packing_.Spread(this->template WalkStop<false>(stop, 0, carry_));
  }

  // Walks site(step) for each vector that starts before `limit`. Returns where the next would.
  template <class Sites, class Levels>
  KS_INLINE int64_t WalkVectors(int64_t step, int64_t limit, Sites site, Levels levels) {
    if constexpr (C::kIsStaged) {
      return WalkInStages(step, limit, site, levels);
    } else {
      return WalkInOneStage(step, limit, site, levels);
    }
  }

  template <class Sites, class Levels>
  KS_INLINE int64_t WalkInOneStage(int64_t step, int64_t limit, Sites site, Levels levels) {
    for (; step < limit; step += packing_.steps()) {
      auto at = site(step);
      this->PrefetchFor(at.offset);
      S steps = pass_.Load(at), scanned = packing_.template Scan<C>(steps, at, levels);
      S running = at.template Continue<C>(C::AsCarry(carry_), scanned);
      if constexpr (kMayLeaveRange<C, typename Pass::Element>) {
        if (HWY_UNLIKELY(Any(Faults(at, steps, scanned, running)))) {
          Mend(at, steps, scanned, running);
          continue;
        }
      }
      pass_.Store(at, running);
      if (levels == 0) {
        carry_ = C::AsCarry(running);
      } else if constexpr (at.kIsMarked || (C::kFields > 1 && kLanes > 4)) {
        carry_ = C::AsCarry(packing_.Total(running, at));
      } else {  // A short turn would wait for its carry, so this keeps the permute off that chain.
        carry_ = C::AsCarry(C::Join(carry_, packing_.Total(scanned, at)));
      }
    }
    return step;
  }

  // What a plain loop would give each lane, from the lane before.
  template <class AnySite>
  KS_INLINE S OneStepOn(const AnySite& at, S steps, S running) const {
    return SelectAggregate(at.first, steps, C::Join(packing_.Previous(running, carry_, at), steps));
  }

  // The lanes that regrouping may have spoilt: a result that is not finite, one that lost a term to
  // an underflow, or a sum that fell although its term is not negative.
  template <class AnySite>
  KS_INLINE auto Faults(const AnySite& at, S steps, [[maybe_unused]] S scanned, S running) const {
    const V value = C::Value(running);
    auto faults = IsNotFinite(value);
    if constexpr (kMayDip) {
      const V before = Select(at.first, value, C::Value(packing_.Previous(running, carry_, at)));
      faults = faults | (Select(V(0) > C::Value(steps), value, before) > value);
    } else if constexpr (C::kMultiplies) {
      if (!Any(HasVanished(scanned))) return faults;
      const V next = C::Value(OneStepOn(at, steps, running));
      const auto terms = C::kFields == 1 ? Size(next) : Size(next) + Size(C::Value(steps));
      faults = faults | (HasVanished(scanned) & Differ(value, next, terms));
    }
    return faults;
  }

  // Takes each faulty lane one step on. No other lane changes a bit, as it may be of another row.
  // Stores the vector, and takes its carry.
  template <class AnySite>
  KS_INLINE void Mend(const AnySite& at, S steps, S scanned, S running) {
    auto faults = Faults(at, steps, scanned, running);
    for (int64_t done = 0; done < packing_.steps(); ++done) {
      running = SelectAggregate(faults, OneStepOn(at, steps, running), running);
      faults = faults | Faults(at, steps, scanned, running);  // The lane before may change again.
    }
    pass_.Store(at, running);
    carry_ = packing_.Total(running, at);
  }

  template <class Sites, class Levels>
  KS_INLINE int64_t WalkInStages(int64_t step, int64_t limit, Sites site, Levels levels) {
    const int64_t each = packing_.steps();
    while (step < limit) {
      const int64_t count = CeilDiv<int>(std::min(limit - step, kStageVectors * each), each);
      const auto in_stage = [&](int64_t i) KS_INLINE_LAMBDA { return site(step + i * each); };
      for (int64_t i = 0; i < count; i += std::max<int64_t>(kInCacheLine / kLanes, 1)) {
        this->PrefetchFor(in_stage(i).offset);
      }
      carry_ = Stage(pass_, packing_, in_stage, count, levels).Walk(carry_);
      step += count * each;
    }
    return step;
  }

  const Cuts<V>* cuts_ = nullptr;
  S carry_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_NARROW_H_
