// The walker for steps of a vector or more: a lane a channel.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_WIDE_H_
#define CC_CPU_TASK_WALKER_WIDE_H_

#include "cc/cpu/task_walker.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class WideWalker : Walker<Pass> {
  using Base = Walker<Pass>;
  using Base::kLanes, Base::width_;
  using typename Base::C, typename Base::S, typename Base::V;

 public:
  static void Walk(const void* pass, const Route& route, const Batch& batch) {
    const WideWalker walker(*static_cast<const Pass*>(pass), route, batch);
    const int64_t tile_steps = Base::TileSteps(batch.width);
    const int64_t vectors = CeilDiv(batch.width, kLanes);
    S own_carries[kMaxTaskWidth / kLanes];
    S* carries = batch.carry_out ? static_cast<S*>(batch.carry_out) : own_carries;
    if (batch.carry_in) std::memcpy(carries, batch.carry_in, vectors * sizeof(S));
    for (int i = 0; i < batch.count; ++i) walker.WalkPiece(batch.pieces[i], tile_steps, carries);
  }

 private:
  KS_INLINE WideWalker(const Pass& pass, const Route& route, const Batch& batch)
      : Base(pass, route, batch) {}

  KS_INLINE void WalkPiece(const Piece piece, int64_t tile_steps, S* carries) const {
    if (piece.fills) this->FillSkippedStep(piece);
    for (int64_t begin = 0; begin < piece.steps; begin += tile_steps) {
      const int64_t end = std::min(begin + tile_steps, piece.steps);
      const bool starts = begin == 0 && (piece.opens || !this->stores_);
      const S identity = C::template Identity<V>();
      const int64_t whole = width_ / kLanes, rest = width_ % kLanes;
      // Channels go the way that steps do, so that memory is one stream.
      const int64_t direction = this->stride_ < 0 ? -1 : 1;
      const auto walk_whole_vectors = [&](auto is_inside) KS_INLINE_LAMBDA {
        for (int64_t left = whole, i = direction < 0 ? whole - 1 : 0; left > 0;
             --left, i += direction) {
          carries[i] = this->template WalkSteps<true, is_inside>(
              piece, begin, end, i * kLanes, kLanes, !is_inside && starts ? identity : carries[i]);
        }
      };
      // Passes that look at the ends have too much to test at every step.
      if (Pass::kSeesFirst && begin > 0 && end < piece.steps) {
        walk_whole_vectors(std::true_type());
      } else {
        walk_whole_vectors(std::false_type());
      }
      if (rest > 0) {
        carries[whole] = this->template WalkSteps<false>(piece, begin, end, whole * kLanes, rest,
                                                         starts ? identity : carries[whole]);
      }
    }
  }
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_WIDE_H_
