// A piece whose steps fit a vector, which holds as many of them as it can.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_PIECE_NARROW_H_
#define CC_CPU_TASK_PIECE_NARROW_H_

#include "cc/cpu/task_piece.h"
#include "cc/cpu/vector_packing.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class NarrowSteps : public PieceSteps<Pass> {
  using Base = PieceSteps<Pass>;

 public:
  using Base::kLanes;
  using typename Base::C, typename Base::S, typename Base::V;

 protected:
  using Base::kIsTuned, Base::pass_, Base::stride_, Base::width_;
  static constexpr int kMaxLevels = Packing<V>::kMaxLevels;

  KS_INLINE NarrowSteps(const void* pass, const Route& route, const Piece& piece)
      : Base(pass, route, piece), packing_(width_, stride_) {}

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
      if constexpr (!kIsTuned) {
        if (packing_.fills_vectors()) return visit(std::true_type(), packing_.levels());
      }
      return visit(std::false_type(), packing_.levels());
    }
  }

  // Complex joins are too costly to make at every level of every vector. So with one channel, each
  // lane walks a run of steps, as a GPU's thread does, and only the runs' totals are scanned across
  // the lanes. Returns the next step. It ends early where a partial product may be out of range.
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
      const auto load = [&](int64_t i) KS_INLINE_LAMBDA {
        return kStores ? pass_.Load(site(i)) : this->LoadForTotal(site(i));
      };
      S running[kStageVectors];
      S total = running[0] = load(0);
      for (int64_t i = 1; i < run; ++i) {
        this->PrefetchFor(start + i * kLanes * stride_);
        running[i] = total = C::Join(total, load(i));
      }
      S scanned = packing_.template Scan<C>(total, lanes, kMaxLevels);
      S ends = C::Join(carry, scanned);
      if (HWY_UNLIKELY(Any(IsNotFinite(C::Value(ends))))) break;
      if constexpr (kStores && kMayUnderflow<C, typename Pass::Element>) {
        if (HWY_UNLIKELY(Any(HasVanished(scanned)))) break;
      }
      S before = packing_.Previous(ends, carry, lanes);
      for (int64_t i = 0; kStores && i < run; ++i)
        pass_.Store(site(i), C::Join(before, running[i]));
      carry = packing_.Total(ends, lanes);
    }
    return step;
  }

  const Packing<V> packing_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_PIECE_NARROW_H_
