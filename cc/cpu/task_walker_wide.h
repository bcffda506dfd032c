// The walker for steps of more than a vector: a lane for each channel.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_WIDE_H_
#define CC_CPU_TASK_WALKER_WIDE_H_

#include "cc/cpu/task_walker.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class WideWalker : public Walker<PieceSteps<Pass>, WideWalker<Pass>> {
  using Base = Walker<PieceSteps<Pass>, WideWalker>;
  friend Base;
  using Base::kLanes, Base::heads_, Base::pass_, Base::stride_, Base::width_;
  using typename Base::C, typename Base::S, typename Base::V;
  using Mask = typename PartOf<V>::Mask;
  // Columns of a cache line need one mask and one prefetch for each step.
  static constexpr int kColumnVectors =
      Base::kIsTuned && !C::kIsStaged ? Base::kInCacheLine / kLanes : 1;

  static void Walk(const void* pass, const Route& route, const Piece& piece) {
    WideWalker(pass, route, piece).WalkSteps(piece.begin, piece.end);
  }

  static double Total(const void* pass, const Route& route, const Piece& piece) {
    const WideWalker walker(pass, route, piece);
    std::fill_n(walker.carries_, CeilDiv(piece.width, kLanes), C::template Identity<V>());
    const auto add = [&](auto site, int64_t steps, auto& totals) KS_INLINE_LAMBDA {
      for (int64_t i = 0; i < steps; ++i) {
        walker.PrefetchLoadsFor(site(i, 0).offset);
        ForEach(totals, [&](S& total, int k) KS_INLINE_LAMBDA {
          total = C::Join(total, walker.LoadForTotal(site(i, k)));
        });
      }
    };
    walker.template ForEachColumn<false>(piece.begin, piece.end, add);
    return walker.largest_term();
  }

  KS_INLINE WideWalker(const void* pass, const Route& route, const Piece& piece)
      : Base(pass, route, piece),
        carries_(static_cast<S*>(piece.carry)),
        tile_steps_(TileSteps(route, piece)) {}

  static KS_INLINE int64_t TileSteps(const Route& route, const Piece& piece) {
    if (C::kIsStaged) return kStageVectors;
    const bool fits_a_column = route.view.inner <= kColumnVectors * kLanes;
    return fits_a_column ? kMarkedVectors : piece.tile_steps;
  }

  // Unlike a loop, this leaves the array in registers.
  template <int kFrom = 0, int kCount, class Visitor>
  static KS_INLINE void ForEach(S (&carries)[kCount], Visitor visit) {
    visit(carries[kFrom], kFrom);
    if constexpr (kFrom + 1 < kCount) ForEach<kFrom + 1>(carries, visit);
  }

  static constexpr int64_t steps_in_a_vector() { return 1; }

  KS_INLINE int64_t WalkPlain(int64_t begin, int64_t end) const {
    end = this->PlainEnd(begin, end);
    WalkSites<false>(begin, end);
    return std::max(begin, end);
  }
  KS_INLINE void WalkMarked(int64_t begin, int64_t end) const { WalkSites<true>(begin, end); }

  KS_INLINE void WalkAlone(Stop stop) const {
    int64_t i = 0;
    for (; (i + 1) * kLanes <= width_; ++i) {
      this->PrefetchFor(this->OffsetOf(stop.step) + i * kLanes);
      carries_[i] = this->template WalkStop<true>(stop, i * kLanes, carries_[i]);
    }
    if (i * kLanes < width_) {
      carries_[i] = this->template WalkStop<false>(stop, i * kLanes, carries_[i]);
    }
  }

  template <bool kIsMarked>
  KS_INLINE void WalkSites(int64_t begin, int64_t end) const {
    const auto scan = [&](auto site, int64_t steps, auto& carries) KS_INLINE_LAMBDA {
      S staged[kStageVectors];  // A staged combiner's stores are a stage of their own.
      int64_t i = 0;
      do {
        this->PrefetchFor(site(i, 0).offset);
        ForEach(carries, [&](S& carry, int k) KS_INLINE_LAMBDA {
          auto at = site(i, k);
          S running = at.template Continue<C>(C::AsCarry(carry), pass_.Load(at));
          if constexpr (C::kIsStaged) {
            staged[i] = running;
          } else {
            pass_.Store(at, running);
          }
          carry = C::AsCarry(running);
        });
      } while (++i < steps);
      for (i = 0; C::kIsStaged && i < steps; ++i) pass_.Store(site(i, 0), staged[i]);
    };
    ForEachColumn<kIsMarked>(begin, end, scan);
  }

  // Cuts steps into tiles, and those into columns, whose carries can stay in registers. For each it
  // calls walk(site of each step and vector, steps, array of a carry for each vector).
  template <bool kIsMarked, class Walk>
  KS_INLINE void ForEachColumn(int64_t begin, int64_t end, Walk walk) const {
    const int64_t whole = width_ / kLanes, rest = width_ % kLanes;
    const int64_t columns = whole / kColumnVectors;
    // Columns go the way that steps do, so that memory is one stream.
    const int64_t direction = stride_ < 0 ? -1 : 1, first = stride_ < 0 ? columns - 1 : 0;
    for (int64_t step = begin; step < end; step += tile_steps_) {
      const int64_t steps = std::min(tile_steps_, end - step), offset = this->OffsetOf(step);
      const uint32_t restarts = kIsMarked ? heads_.RestartsFrom(step) : 0;
      const auto walk_column = [&](int64_t vector, auto vectors, auto is_full) KS_INLINE_LAMBDA {
        const auto site = [&](int64_t i, int64_t k) KS_INLINE_LAMBDA {
          return SiteAt<kIsMarked, is_full>(offset + (vector + k) * kLanes + i * stride_,
                                            is_full ? kLanes : rest, step + i, restarts >> i);
        };
        S carries[decltype(vectors)::value];
        ForEach(carries, [&](S& carry, int k) KS_INLINE_LAMBDA { carry = carries_[vector + k]; });
        walk(site, steps, carries);
        ForEach(carries, [&](S& carry, int k) KS_INLINE_LAMBDA { carries_[vector + k] = carry; });
      };
      constexpr std::integral_constant<int, 1> kOne;
      for (int64_t left = columns, column = first; left > 0; --left, column += direction) {
        walk_column(column * kColumnVectors, std::integral_constant<int, kColumnVectors>(),
                    std::true_type());
      }
      if constexpr (kColumnVectors > 1) {
        for (int64_t i = columns * kColumnVectors; i < whole; ++i)
          walk_column(i, kOne, std::true_type());
      }
      if (rest > 0) walk_column(whole, kOne, std::false_type());
    }
  }

  template <bool kIsMarked, bool kFull>
  KS_INLINE auto SiteAt(int64_t offset, int64_t count, int64_t step, uint32_t restarts) const {
    Site<V, kFull> at{offset, count, stride_};
    at.position = V(this->PositionOf(step));
    if constexpr (kIsMarked) {
      const Mask first = Mask::Uniform(restarts & 1);
      return MarkedSite<V, kFull>{
          at, {first, Mask::Uniform(restarts & 2), Mask::Uniform(~restarts & 1)}};
    } else {
      return at;
    }
  }

  S* const carries_;
  const int64_t tile_steps_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_WIDE_H_
