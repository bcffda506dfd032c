// Where a piece's steps lie in memory, for the walkers and totals that build on this.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_PIECE_H_
#define CC_CPU_TASK_PIECE_H_

#include "cc/core/pass.h"
#include "cc/core/prefetch.h"
#include "cc/cpu/lane_math.h"
#include "cc/cpu/vector_range.h"
#include "cc/cpu/vector_site.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class ThePass>
class PieceSteps {
 public:
  using Pass = ThePass;
  using C = typename Pass::Combiner;
  using V = LanesFor<C, typename Pass::Element>;
  using S = Aggregate<V, C::kFields>;
  static constexpr int64_t kLanes = PartOf<V>::kCount;

 protected:
  // Common shapes have loops of their own. For all types, that would take too long to compile.
  static constexpr bool kIsTuned = std::is_same_v<typename Pass::Element, float> &&
                                   !C::kHoldsPositions && HWY_TARGET != HWY_SSE2;
  static constexpr int kInCacheLine = kCacheLineBytes / sizeof(typename Pass::Element);

  KS_INLINE PieceSteps(const void* pass, const Route& route, const Piece& piece)
      : pass_(*static_cast<const Pass*>(pass)),
        heads_(piece.heads),
        stride_(route.stride()),
        width_(piece.width),
        offset_(heads_.first_in_memory() * route.view.inner + piece.channel),
        stores_ahead_(stride_ * std::max(CeilDiv(kPrefetchElements, width_),
                                         C::kIsStaged ? kStageVectors : 1)),
        loads_ahead_(piece.steps_ahead > 0 ? stride_ * piece.steps_ahead : stores_ahead_),
        prefetches_(PrefetchesStreams() || !IsStream(route, piece)) {
    if (C::kHoldsPositions) CountPositionsFrom(piece.begin, heads_.PositionOf(route, piece.begin));
  }

  KS_INLINE int64_t OffsetOf(int64_t step) const { return offset_ + step * stride_; }
  KS_INLINE int64_t PositionOf(int64_t step) const {
    return C::kHoldsPositions ? position_ + (stride_ < 0 ? -step : step) : 0;
  }

  KS_INLINE void CountPositionsFrom(int64_t step, int64_t position) {
    position_ = position - (stride_ < 0 ? -step : step);
  }

  KS_INLINE void PrefetchFor(int64_t offset) const {
    if (prefetches_) Prefetch<V, Uniform>(pass_, offset, loads_ahead_, stores_ahead_);
  }

  // For a total. Fetching the outputs too would leave memory nothing to do during the scan.
  KS_INLINE void PrefetchLoadsFor(int64_t offset) const {
    if (prefetches_) pass_.Load(PrefetchSite<V, Uniform>{offset, loads_ahead_});
  }

  template <class AnySite>
  KS_INLINE S LoadForTotal(const AnySite& at) const {
    S step = pass_.Load(at);
    if constexpr (kMayUnderflow<C, typename Pass::Element>) extent_.Add(step);
    return step;
  }

  KS_INLINE double largest_term() const {
    if constexpr (kMayUnderflow<C, typename Pass::Element>) return extent_.largest_term();
    return 0;
  }

  const Pass pass_;
  const HeadFlags& heads_;
  const int64_t stride_, width_;

 private:
  // Whether the CPU can foresee what to fetch. AMD's learn nothing from loads of part of a vector.
  static KS_INLINE bool IsStream(const Route& route, const Piece& piece) {
    if (piece.steps_ahead > 0 || piece.width < route.view.inner) return false;
    if (piece.width > kLanes) {
      const bool has_short_tiles = (piece.tile_steps - 1) * piece.width < kTileElements;
      return has_short_tiles && !C::kIsStaged;
    }
    const bool lanes_take_runs = kIsComplex<V> && piece.width == 1;
    return int(kLanes) % int(piece.width) == 0 && !lanes_take_runs;
  }

  const int64_t offset_;                      // Of step 0.
  const int64_t stores_ahead_, loads_ahead_;  // From a site to what is prefetched with it.
  const bool prefetches_;
  mutable Extent<C, V> extent_;
  int64_t position_ = 0;  // That step 0 would have, if it were in the current row.
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_PIECE_H_
