// What the CPU's two walkers share.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_H_
#define CC_CPU_TASK_WALKER_H_

#include "cc/core/pass.h"
#include "cc/core/prefetch.h"
#include "cc/cpu/lane_math.h"
#include "cc/cpu/vector_site.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class Walker {
 public:
  using C = typename Pass::Combiner;
  using V = LanesFor<C, typename Pass::Element>;
  using S = Summary<V, C::kFields>;
  static constexpr int64_t kLanes = PartOf<V>::kCount;

  static constexpr bool kStateIsFirst = Pass::kStateEnd == Route::kStateAtFirst;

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

 protected:
  KS_INLINE Walker(const Pass& pass, const Route& route, const Batch& batch)
      : pass_(pass),
        stride_(route.stride()),
        width_(batch.width),
        ahead_(stride_ * std::max({batch.steps_ahead, CeilDiv(kPrefetchElements, width_),
                                   C::kIsStaged * kStageVectors})),
        stores_(!batch.only_total) {}

  // The site of `count` channels of one step of a piece. If kIsInside, it is at neither end.
  template <bool kFull, bool kIsInside>
  KS_INLINE Site<V, kFull> StepSite(const Piece& piece, int64_t step, int64_t channel,
                                    int64_t count) const {
    const bool first = !kIsInside && Pass::kSeesFirst && piece.opens && step == 0;
    const bool last = !kIsInside && Pass::kSeesLast && piece.closes && step == piece.steps - 1;
    const bool has_state = !kIsInside && HWY_UNLIKELY(step == StepWithState(piece));
    return {piece.offset + step * stride_ + channel,
            count,
            stride_,
            {first},
            {last},
            {has_state},
            piece.state_offset + channel,
            V(PositionOf(piece, step))};
  }

  // The step of a piece that a state belongs to, or -1.
  static KS_INLINE int64_t StepWithState(const Piece& piece) {
    if (piece.state_offset < 0 || !(kStateIsFirst ? piece.opens : piece.closes)) return -1;
    return kStateIsFirst ? 0 : piece.steps - 1;
  }

  KS_INLINE int64_t PositionOf(const Piece& piece, int64_t step) const {
    return piece.position + (stride_ < 0 ? -step : step);
  }

  template <class AnySite>
  KS_INLINE void PrefetchFor(const AnySite& at) const {
    Prefetch<V, Uniform>(pass_, at.offset + ahead_);
  }

  // The most steps that WalkSteps takes at once.
  static KS_INLINE int64_t TileSteps(int64_t width) {
    return C::kIsStaged ? kStageVectors : CeilDiv(kTileElements, width);
  }

  // Walks steps [begin, end) of a piece, in one vector of channels.
  template <bool kFull, bool kIsInside = false>
  KS_INLINE S WalkSteps(const Piece& piece, int64_t begin, int64_t end, int64_t channel,
                        int64_t count, S running) const {
    const auto site = [&](int64_t step) KS_INLINE_LAMBDA {
      return StepSite<kFull, kIsInside>(piece, step, channel, count);
    };
    S staged[kStageVectors];  // A staged combiner's stores are a stage of their own.
    for (int64_t step = begin; step < end; ++step) {
      PrefetchFor(site(step));
      running = C::Join(running, pass_.Load(site(step)));
      if (C::kIsStaged) {
        staged[step - begin] = running;
      } else if (stores_) {
        pass_.Store(site(step), running);
      }
    }
    for (int64_t step = begin; C::kIsStaged && stores_ && step < end; ++step) {
      pass_.Store(site(step), staged[step - begin]);
    }
    return running;
  }

  KS_INLINE void FillSkippedStep(const Piece& piece) const {
    const bool is_alone = piece.closes && piece.steps == 0;
    const bool has_state = piece.state_offset >= 0 && (kStateIsFirst || is_alone);
    for (int64_t channel = 0; channel < width_; channel += kLanes) {
      Site<V, false> at{piece.offset - stride_ + channel, std::min(kLanes, width_ - channel),
                        stride_};
      at.has_state = {has_state};
      at.state_offset = piece.state_offset + channel;
      pass_.Fill(at);
    }
  }

  const Pass pass_;
  const int64_t stride_, width_;
  const int64_t ahead_;  // From a site to the one that is prefetched with it.
  const bool stores_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_H_
