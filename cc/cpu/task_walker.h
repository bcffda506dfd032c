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
  static constexpr int64_t kLanes = V::kCount;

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

  // The site of `count` channels of one step of a piece.
  template <bool kFull>
  KS_INLINE Site<V, kFull> StepSite(const Piece& piece, int64_t step, int64_t channel,
                                    int64_t count) const {
    const bool first = Pass::kSeesFirst && piece.opens && step == 0;
    const bool last = Pass::kSeesLast && piece.closes && step == piece.steps - 1;
    // A pass that sees both ends runs backwards, and meets the initial state last.
    const bool has_state =
        Pass::kHasState && (Pass::kSeesLast ? last : first) && piece.state_offset >= 0;
    return {piece.offset + step * stride_ + channel,
            count,
            stride_,
            {first},
            {last},
            {has_state},
            piece.state_offset + channel};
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
  template <bool kFull>
  KS_INLINE S WalkSteps(const Piece& piece, int64_t begin, int64_t end, int64_t channel,
                        int64_t count, S running) const {
    const auto site = [&](int64_t step)
                          KS_INLINE_LAMBDA { return StepSite<kFull>(piece, step, channel, count); };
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
    for (int64_t channel = 0; channel < width_; channel += kLanes) {
      const int64_t count = std::min(kLanes, width_ - channel);
      pass_.Fill(Site<V, false>{piece.offset - stride_ + channel, count, stride_});
    }
  }

  const Pass pass_;
  const int64_t stride_, width_;
  const int64_t ahead_;  // From a site to the one that is prefetched with it.
  const bool stores_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_H_
