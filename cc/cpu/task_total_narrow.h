// The total of plain, narrow steps, for less than it takes to scan them.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_TOTAL_NARROW_H_
#define CC_CPU_TASK_TOTAL_NARROW_H_

#include "cc/cpu/task_piece_narrow.h"
#include "cc/cpu/vector_stage.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class NarrowTotal : NarrowSteps<Pass> {
  using Base = NarrowSteps<Pass>;
  using Base::kInCacheLine, Base::kIsTuned, Base::kLanes, Base::packing_, Base::pass_,
      Base::stride_, Base::width_;
  using typename Base::C, typename Base::S, typename Base::V;

 public:
  static double Run(const void* pass, const Route& route, const Piece& piece) {
    const NarrowTotal steps(pass, route, piece);
    *static_cast<S*>(piece.carry) = steps.TotalOf(piece.begin, piece.end);
    return steps.largest_term();
  }

 private:
  KS_INLINE NarrowTotal(const void* pass, const Route& route, const Piece& piece)
      : Base(pass, route, piece) {}

  KS_INLINE S TotalOf(int64_t step, int64_t end) const {
    S total = C::template Identity<V>();
    if constexpr (kIsComplex<V>) {
      if (width_ == 1) step = this->template WalkRuns<false>(step, end, total);
    }
    step = this->WithShape([&](auto is_full, auto levels) KS_INLINE_LAMBDA {
      return AddFolds<is_full>(step, end, levels, total);
    });
    for (; step < end; step += packing_.steps()) {
      const int64_t steps = std::min(packing_.steps(), end - step);
      auto at = packing_.Marked(this->template SiteOf<false>(step, steps), steps, 0);
      S loaded = this->LoadForTotal(at);
      total = C::Join(total, packing_.template TotalOf<C>(loaded, at, packing_.levels()));
    }
    return total;
  }

  // Adds several vectors at a time to a total. Returns the step after them.
  template <bool kFull, class Levels>
  KS_INLINE int64_t AddFolds(int64_t step, int64_t end, Levels levels, S& total) const {
    if constexpr (C::kIsStaged) {
      const int64_t each = packing_.steps(), count = (end - step) / each;
      const auto site = [&](int64_t i) KS_INLINE_LAMBDA {
        return this->template SiteOf<kFull>(step + i * each, each);
      };
      total = C::Join(total, Stage(pass_, packing_, site, count, levels).Total());
      step += count * each;
    } else if constexpr (kFull || kIsTuned) {
      constexpr int kVectors = kIsTuned && !C::kReorders ? 8 : 4;
      const int64_t each = packing_.steps(), to_next = stride_ < 0 ? -each : each;
      const auto any_site = this->template SiteOf<kFull>(step, each);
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
      return this->LoadForTotal(this->template SiteOf<kFull>(step, packing_.steps()));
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
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_TOTAL_NARROW_H_
