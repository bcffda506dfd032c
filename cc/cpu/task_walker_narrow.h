// The walker for steps that fit a vector, which holds as many of them as it can.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_NARROW_H_
#define CC_CPU_TASK_WALKER_NARROW_H_

#include "cc/cpu/task_walker.h"
#include "cc/cpu/vector_packing.h"
#include "cc/cpu/vector_stage.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class NarrowWalker : public Walker<Pass, NarrowWalker<Pass>> {
  using Base = Walker<Pass, NarrowWalker>;
  friend Base;
  using Base::kInCacheLine, Base::kIsTuned, Base::kLanes, Base::marks_, Base::pass_, Base::stride_,
      Base::width_;
  using typename Base::C, typename Base::S, typename Base::V;
  static constexpr int kMaxLevels = Packing<V>::kMaxLevels;
  // Four steps and the one after them have so few patterns of restarts that a table holds them all.
  static constexpr bool kLooksUpCuts = kIsTuned && kLanes == 4;
  static constexpr int kPatterns = kLooksUpCuts ? 2 << kLanes : 1;
  // Float32 data has room to spare in its float64 lanes, and so has a 16-bit sum in float32.
  static constexpr bool kMayNeedMending = C::kNeverDips
                                              ? std::is_same_v<typename Pass::Element, double>
                                              : kMayOverflow<C, typename Pass::Element> &&
                                                    !kCarriesInFloat64<C, typename Pass::Element>;

  static void Walk(const void* pass, const Route& route, const Piece& piece) {
    NarrowWalker walker(pass, route, piece);
    Cuts<V> cuts[kPatterns];
    for (int i = 0; kLooksUpCuts && piece.width == 1 && i < kPatterns; ++i)
      cuts[i] = walker.packing_.CutsOf(i);
    walker.cuts_ = cuts;
    walker.carry_ = *static_cast<S*>(piece.carry);
    walker.WalkSteps(piece.begin, piece.end);
    *static_cast<S*>(piece.carry) = walker.carry_;
  }

  static void Total(const void* pass, const Route& route, const Piece& piece) {
    const NarrowWalker walker(pass, route, piece);
    *static_cast<S*>(piece.carry) = walker.TotalOf(piece.begin, piece.end);
  }

  KS_INLINE NarrowWalker(const void* pass, const Route& route, const Piece& piece)
      : Base(pass, route, piece), packing_(width_, stride_) {}

  KS_INLINE int64_t steps_in_a_vector() const { return packing_.steps(); }

  template <bool kFull>
  KS_INLINE Site<V, kFull> SiteOf(int64_t step, int64_t steps) const {
    auto at = packing_.template SiteAt<kFull>(this->OffsetOf(step), steps);
    if constexpr (C::kHoldsPositions) {
      at.position = packing_.Positions(this->PositionOf(step), steps);
    }
    return at;
  }

  // Calls visit(whether whole vectors are full, their levels), with constants if kIsTuned.
  template <int kLevels = 0, class Visitor>
  KS_INLINE auto WithShape(Visitor visit) const {
    if constexpr (kIsTuned && kLevels <= kMaxLevels) {
      if (!packing_.fills_vectors() || packing_.levels() != kLevels) {
        return WithShape<kLevels + 1>(visit);
      }
      if constexpr (HWY_TARGET == HWY_AVX2 && kLevels > 0 && !C::kReorders) {
        if (stride_ < 0) return visit(std::true_type(), FixedLevels<kLevels, true>());
        return visit(std::true_type(), FixedLevels<kLevels, false>());
      } else {
        return visit(std::true_type(), std::integral_constant<int, kLevels>());
      }
    } else if constexpr (kIsTuned && kLanes == 4) {
      HWY_ASSUME(width_ == 3);  // No other leaves a lane empty.
      return visit(std::false_type(), std::integral_constant<int, 0>());
    } else {
      if (!kIsTuned && packing_.fills_vectors()) {
        return visit(std::bool_constant<!kIsTuned>(), packing_.levels());
      }
      return visit(std::false_type(), packing_.levels());
    }
  }

  // Takes whole vectors only, and returns the step after them. It may pass lone borders.
  KS_INLINE int64_t WalkPlain(int64_t begin, int64_t end) {
    if constexpr (kIsComplex<V>) {
      if (width_ == 1) begin = WalkRuns<true>(begin, this->PlainEnd(begin, end), carry_);
    }
    return WithShape([&](auto is_full, auto levels)
                         KS_INLINE_LAMBDA { return WalkPlain<is_full>(begin, end, levels); });
  }

  template <bool kFull, class Levels>
  KS_INLINE int64_t WalkPlain(int64_t step, int64_t end, Levels levels) {
    const int64_t each = kIsTuned && kLanes == 4 && !kFull ? 1 : packing_.steps();
    const auto site = [&](int64_t from) KS_INLINE_LAMBDA { return SiteOf<kFull>(from, each); };
    for (;; step += each) {
      step = WalkVectors(step, this->PlainEnd(step, end) - each + 1, site, levels);
      // With one channel, leaving this loop for a lone border would cost as much as several
      // vectors.
      if (!kIsTuned || C::kIsStaged || Levels() != kMaxLevels) return step;
      if (step + each > end || this->IsCrowded(step + each)) return step;
      WalkFullMarked(step, step + each);
    }
  }

  // For one channel. It too takes whole vectors only.
  KS_INLINE int64_t WalkFullMarked(int64_t begin, int64_t end) {
    const auto site = [&](int64_t step) KS_INLINE_LAMBDA -> MarkedSite<V, true> {
      const uint32_t restarts = marks_.RestartsFrom(step);
      if (kLooksUpCuts) return {SiteOf<true>(step, kLanes), cuts_[restarts % kPatterns]};
      return {SiteOf<true>(step, kLanes), packing_.CutsOf(restarts)};
    };
    if constexpr (kIsTuned) return WalkVectors(begin, end - kLanes + 1, site, kMaxLevels);
    return begin;
  }

  KS_INLINE void WalkMarked(int64_t begin, int64_t end) {
    if (width_ == 1) begin = WalkFullMarked(begin, end);
    const auto site = [&](int64_t step) KS_INLINE_LAMBDA {
      const int64_t steps = std::min(packing_.steps(), end - step);
      return packing_.Marked(SiteOf<false>(step, steps), steps, marks_.RestartsFrom(step));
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
      if constexpr (kMayNeedMending) {
        if (HWY_UNLIKELY(Any(Faults(at, steps, running)))) {
          Mend(at, steps, running);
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

  // The lanes that regrouping may have spoilt: a product that is not finite, or a sum that fell
  // although its term is not negative.
  template <class AnySite>
  KS_INLINE auto Faults(const AnySite& at, S steps, S running) const {
    const V value = C::Value(running);
    if constexpr (C::kNeverDips) {
      const V before = Select(at.first, value, C::Value(packing_.Previous(running, carry_, at)));
      return Select(V(0) > C::Value(steps), value, before) > value;
    } else {
      return IsNaN(value - value);
    }
  }

  // Gives each faulty lane what a plain loop would, from the lane before. No other lane changes a
  // bit, as it may be of another row. Stores the vector, and takes its carry.
  template <class AnySite>
  KS_INLINE void Mend(const AnySite& at, S steps, S running) {
    for (int64_t done = 0; done < packing_.steps(); ++done) {
      S next = C::Join(packing_.Previous(running, carry_, at), steps);
      running =
          SelectSummary(Faults(at, steps, running), SelectSummary(at.first, steps, next), running);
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

  // Complex joins are too costly to make at every level of every vector. So with one channel, each
  // lane walks a run of steps, as a GPU's thread does, and only the runs' totals are scanned across
  // the lanes. Returns the next step. It ends early where a partial product may have overflowed.
  template <bool kStores>
  KS_INLINE int64_t WalkRuns(int64_t step, int64_t end, S& carry) const {
    const auto lanes = packing_.template SiteAt<true>(0, kLanes);
    for (int64_t run; (run = std::min((end - step) / kLanes, kStageVectors)) > 1;
         step += run * kLanes) {
      const int64_t start = this->OffsetOf(step);
      const int64_t lowest = stride_ < 0 ? start - (kLanes - 1) * run : start;
      const auto site = [&](int64_t i) KS_INLINE_LAMBDA {
        return Site<V, true, true>{lowest + i * stride_, run, stride_};
      };
      S running[kStageVectors];
      S total = running[0] = pass_.Load(site(0));
      for (int64_t i = 1; i < run; ++i) {
        this->PrefetchFor(start + i * kLanes * stride_);
        running[i] = total = C::Join(total, pass_.Load(site(i)));
      }
      S ends = C::Join(carry, packing_.template Scan<C>(total, lanes, kMaxLevels));
      if (HWY_UNLIKELY(Any(IsNaN(C::Value(ends) - C::Value(ends))))) break;
      S before = packing_.Previous(ends, carry, lanes);
      for (int64_t i = 0; kStores && i < run; ++i)
        pass_.Store(site(i), C::Join(before, running[i]));
      carry = packing_.Total(ends, lanes);
    }
    return step;
  }

  // The total of plain steps, for less than it takes to scan them.
  KS_INLINE S TotalOf(int64_t step, int64_t end) const {
    S total = C::template Identity<V>();
    if constexpr (kIsComplex<V>) {
      if (width_ == 1) step = WalkRuns<false>(step, end, total);
    }
    step = WithShape([&](auto is_full, auto levels)
                         KS_INLINE_LAMBDA { return AddFolds<is_full>(step, end, levels, total); });
    for (; step < end; step += packing_.steps()) {
      const int64_t steps = std::min(packing_.steps(), end - step);
      auto at = packing_.Marked(SiteOf<false>(step, steps), steps, 0);
      total = C::Join(total, packing_.template TotalOf<C>(pass_.Load(at), at, packing_.levels()));
    }
    return total;
  }

  // Adds several vectors at a time to a total. Returns the step after them.
  template <bool kFull, class Levels>
  KS_INLINE int64_t AddFolds(int64_t step, int64_t end, Levels levels, S& total) const {
    if constexpr (C::kIsStaged) {
      const int64_t each = packing_.steps(), count = (end - step) / each;
      const auto site = [&](int64_t i)
                            KS_INLINE_LAMBDA { return SiteOf<kFull>(step + i * each, each); };
      total = C::Join(total, Stage(pass_, packing_, site, count, levels).Total());
      step += count * each;
    } else if constexpr (kFull || kIsTuned) {
      constexpr int kVectors = kIsTuned && !C::kReorders ? 8 : 4;
      const int64_t each = packing_.steps(), to_next = stride_ < 0 ? -each : each;
      const auto any_site = SiteOf<kFull>(step, each);
      S by_lane = C::template Identity<V>();
      for (; step + kVectors * each <= end; step += kVectors * each) {
        KS_UNROLL for (int i = 0; i < kVectors * kLanes; i += kInCacheLine) {
          this->PrefetchLoadsFor(this->OffsetOf(step) + i);
        }
        const int64_t lowest = stride_ < 0 ? step + (kVectors - 1) * each : step;
        S folded = Fold<kVectors, kFull>(lowest, to_next, levels);
        if constexpr (C::kReorders) {
          by_lane = C::Join(by_lane, folded);
        } else {
          total = C::Join(total, packing_.template TotalOf<C>(folded, any_site, levels));
        }
      }
      if constexpr (C::kReorders)
        total = C::Join(total, packing_.template TotalOf<C>(by_lane, any_site, levels));
    }
    return step;
  }

  // One vector of steps with the same total as kVectors of them, which go upwards in memory.
  template <int kVectors, bool kFull, class Levels>
  KS_INLINE S Fold(int64_t step, int64_t to_next, Levels levels) const {
    if constexpr (kVectors == 1) {
      return pass_.Load(SiteOf<kFull>(step, packing_.steps()));
    } else {
      S low = Fold<kVectors / 2, kFull>(step, to_next, levels);
      S high = Fold<kVectors / 2, kFull>(step + kVectors / 2 * to_next, to_next, levels);
      if constexpr (C::kReorders) {
        return C::Join(low, high);
      } else {
        return packing_.template JoinPairs<C, kFull>(low, high, levels);
      }
    }
  }

  const Packing<V> packing_;
  const Cuts<V>* cuts_ = nullptr;
  S carry_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_NARROW_H_
