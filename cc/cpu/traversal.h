// The CPU's traversal: walks pieces of segments with any pass of cc/core/passes.h.
// Included by target.cc alone, inside the code compiled for one SIMD target.

#ifndef CC_CPU_TRAVERSAL_H_
#define CC_CPU_TRAVERSAL_H_

#include "cc/core/passes.h"
#include "cc/core/prefetch.h"
#include "cc/cpu/exp_log.h"
#include "cc/cpu/lanes.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// One vector of elements, as a pass sees it.
template <class Vector, bool kFull>
struct Site {
  using V = Vector;
  int64_t offset, count, stride;
  Uniform first = {false}, last = {false}, has_state = {false};
  int64_t state_offset = 0;

  // clang-format off
  template <class T> KS_INLINE V Load(const T* p) const { return LoadLanes<V, kFull>(p + offset, count); }
  template <class T> KS_INLINE V Before(const T* p) const { return first ? V(0) : Load(p - stride); }
  template <class T> KS_INLINE V After(const T* p) const { return last ? V(0) : Load(p + stride); }
  template <class T> KS_INLINE void Store(T* p, V v) const { StoreLanes<kFull>(v, p + offset, count); }
  // clang-format on

  template <class T>
  KS_INLINE V LoadState(const T* p) const {
    return has_state ? LoadLanes<V, kFull>(p + state_offset, count) : V(0);
  }
  template <class T>
  KS_INLINE void StoreState(T* p, V v) const {
    StoreLanes<kFull>(v, p + state_offset, count);
  }
};

// What the two layouts share.
template <class Pass>
class Walker {
 public:
  using C = typename Pass::Combiner;
  using V = Lanes<Accumulator<C, typename Pass::Element>>;
  using S = Summary<V, C::kFields>;
  static constexpr int64_t kLanes = V::kCount;

  static void PrependCarry(const void* earlier, void* later, int64_t width) {
    for (int64_t i = 0; i * kLanes < width; ++i) {
      S& carry = static_cast<S*>(later)[i];
      carry = C::Join(static_cast<const S*>(earlier)[i], carry);
    }
  }

 protected:
  KS_INLINE Walker(const Pass& pass, const Route& route, const Batch& batch)
      : pass_(pass),
        stride_(route.stride()),
        width_(batch.width),
        ahead_(stride_ * CeilDiv(kPrefetchElements, width_)),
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

  // Walks steps [begin, end) of a piece, in one vector of channels.
  template <bool kFull>
  KS_INLINE S WalkSteps(const Piece& piece, int64_t begin, int64_t end, int64_t channel,
                        int64_t count, S running) const {
    for (int64_t step = begin; step < end; ++step) {
      const auto at = StepSite<kFull>(piece, step, channel, count);
      Prefetch<V, Uniform>(pass_, at.offset + ahead_);
      running = C::Join(running, pass_.Load(at));
      if (stores_) pass_.Store(at, running);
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

// For steps of a vector or more: a lane a channel.
template <class Pass>
class WideWalker : Walker<Pass> {
  using Base = Walker<Pass>;
  using Base::kLanes, Base::width_;
  using typename Base::C, typename Base::S, typename Base::V;

 public:
  static void Walk(const void* pass, const Route& route, const Batch& batch) {
    const WideWalker walker(*static_cast<const Pass*>(pass), route, batch);
    const int64_t tile_steps = CeilDiv(kTileElements, batch.width);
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
      for (int64_t left = whole, i = direction < 0 ? whole - 1 : 0; left > 0;
           --left, i += direction) {
        carries[i] = this->template WalkSteps<true>(piece, begin, end, i * kLanes, kLanes,
                                                    starts ? identity : carries[i]);
      }
      if (rest > 0) {
        carries[whole] = this->template WalkSteps<false>(piece, begin, end, whole * kLanes, rest,
                                                         starts ? identity : carries[whole]);
      }
    }
  }
};

// For narrower steps, down to one element: a vector holds several, and is scanned in log time.
// Direction and width only change the tables of lane indices.
template <class Pass>
class PackedWalker : Walker<Pass> {
  using Base = Walker<Pass>;
  using Base::kLanes, Base::pass_, Base::stores_, Base::stride_, Base::width_;
  using typename Base::C, typename Base::S, typename Base::V;
  using Tag = typename V::Tag;
  using IndexTag = hn::RebindToUnsigned<Tag>;
  using Index = hn::TFromD<IndexTag>;
  using Indices = hn::Vec<IndexTag>;
  using Mask = LaneMask<typename V::Scalar>;
  static constexpr int kMaxLevels = hwy::CeilLog2(kLanes);

 public:
  static void Walk(const void* pass, const Route& route, const Batch& batch) {
    const PackedWalker walker(*static_cast<const Pass*>(pass), route, batch);
    for (int i = 0; i < batch.count; ++i) {
      const S start =
          batch.carry_in ? *static_cast<const S*>(batch.carry_in) : C::template Identity<V>();
      const S carry = walker.WalkPiece(batch.pieces[i], start);
      if (batch.carry_out) *static_cast<S*>(batch.carry_out) = carry;
    }
  }

 private:
  KS_INLINE PackedWalker(const Pass& pass, const Route& route, const Batch& batch)
      : Base(pass, route, batch), span_(kLanes / width_ * width_) {
    Index channels[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) channels[lane] = lane % static_cast<int>(width_);
    channels_ = hn::LoadU(IndexTag(), channels);
    for (int level = 0; level < kMaxLevels; ++level) {
      sources_[level] = hn::Iota(IndexTag(), static_cast<Index>(-stride_ * (1 << level)));
      levels_ += width_ << level < span_;
    }
  }

  template <class AnySummary>
  static KS_INLINE AnySummary Permute(AnySummary summary, Indices from) {
    const auto in_range = hn::And(from, hn::Set(IndexTag(), kLanes - 1));
    const auto table = hn::IndicesFromVec(Tag(), in_range);
    KS_UNROLL for (V& field : summary.field) field = hn::TableLookupLanes(field.raw, table);
    return summary;
  }

  // Whether each of the first `count` lanes has a step 2^level before it among them.
  KS_INLINE Mask HasSource(int level, int64_t count) const {
    // Unsigned, so that a source below lane 0 is out of range too.
    return {hn::RebindMask(Tag(), hn::Lt(sources_[level], hn::Set(IndexTag(), count)))};
  }

  // The running summaries of the steps in the first `count` lanes.
  template <class Combiner, class AnySummary>
  KS_INLINE AnySummary ScanLanes(AnySummary steps, int64_t count) const {
    KS_UNROLL for (int level = 0; level < kMaxLevels; ++level) {
      if (level >= levels_) break;
      const AnySummary joined = Combiner::Join(Permute(steps, sources_[level]), steps);
      KS_UNROLL for (int f = 0; f < Combiner::kFields; ++f) {
        steps.field[f] = Select(HasSource(level, count), joined.field[f], steps.field[f]);
      }
    }
    return steps;
  }

  // Scanning the maxima, and then the sums as a recurrence, takes one Exp rather than one a level.
  KS_INLINE S ScanExponentials(S carry, S steps, int64_t count) const {
    const auto maxima =
        Max::Join(Max::Of(carry.field[0]), ScanLanes<Max>(Max::Of(steps.field[0]), count));
    const V before =
        Select(HasSource(0, count), Max::Value(Permute(maxima, sources_[0])), carry.field[0]);
    const auto [a, b] =
        ScanLanes<Affine>(C::Rescaling(before, steps, Max::Value(maxima)), count).field;
    return {Max::Value(maxima), MulAdd(a, carry.field[1], b)};
  }

  // The summary of the last step walked, in the lanes of every step.
  KS_INLINE S Total(S scanned, int64_t count) const {
    const Index last_step = stride_ < 0 ? 0 : count - width_;
    return Permute(scanned, hn::Add(channels_, hn::Set(IndexTag(), last_step)));
  }

  // The site of `count` elements, from the step at `offset` onwards in the direction of the walk.
  template <bool kFull>
  KS_INLINE Site<V, kFull> SiteFrom(int64_t offset, int64_t count) const {
    return {stride_ < 0 ? offset + width_ - count : offset, count, stride_};
  }

  template <bool kFull>
  KS_INLINE S WalkVector(int64_t offset, int64_t count, S carry) const {
    const auto at = SiteFrom<kFull>(offset, count);
    Prefetch<V, Uniform>(pass_, at.offset + this->ahead_);
    if constexpr (std::is_same_v<C, LogSumExp>) {
      const S running = ScanExponentials(carry, pass_.Load(at), count);
      if (stores_) pass_.Store(at, running);
      return Total(running, count);
    } else {
      const S scanned = ScanLanes<C>(pass_.Load(at), count);
      if (stores_) pass_.Store(at, C::Join(carry, scanned));
      // Joining again, not permuting what was stored, keeps the permute off the chain of carries.
      return C::Join(carry, Total(scanned, count));
    }
  }

  // Walks `left` elements that touch neither end of their segment, as far as the pass can see.
  KS_INLINE S WalkInterior(int64_t offset, int64_t left, S carry) const {
    const int64_t advance = stride_ < 0 ? -span_ : span_;
    if (span_ == kLanes) {
      if (C::kReorders && !stores_) {
        S totals = C::template Identity<V>();
        for (; left >= kLanes; left -= kLanes, offset += advance) {
          Prefetch<V, Uniform>(pass_, offset + this->ahead_);
          totals = C::Join(totals, pass_.Load(SiteFrom<true>(offset, kLanes)));
        }
        carry = C::Join(carry, Total(ScanLanes<C>(totals, kLanes), kLanes));
      }
      for (; left >= kLanes; left -= kLanes, offset += advance) {
        carry = WalkVector<true>(offset, kLanes, carry);
      }
    }
    for (; left > 0; left -= span_, offset += advance) {
      carry = WalkVector<false>(offset, std::min(left, span_), carry);
    }
    return carry;
  }

  // A step at either end of a segment goes alone, so that a site is all of one kind.
  KS_INLINE S WalkPiece(const Piece piece, S carry) const {
    if (piece.fills) this->FillSkippedStep(piece);
    if (piece.steps == 0) return carry;
    const int64_t begin = Pass::kSeesFirst && piece.opens;
    const int64_t end = std::max(begin, piece.steps - (Pass::kSeesLast && piece.closes));
    if (begin > 0) {
      carry = Permute(this->template WalkSteps<false>(piece, 0, 1, 0, width_, carry), channels_);
    }
    carry = WalkInterior(piece.offset + begin * stride_, (end - begin) * width_, carry);
    if (Pass::kSeesLast && end < piece.steps) {
      this->template WalkSteps<false>(piece, end, end + 1, 0, width_, carry);
    }
    return carry;
  }

  const int64_t span_;  // Lanes in use: a whole number of steps.
  int levels_ = 0;
  Indices channels_;             // The channel of each lane.
  Indices sources_[kMaxLevels];  // The lane 2^level steps earlier.
};

template <class Pass>
Kernel KernelFor(const Pass& pass, const View& view) {
  const bool packs = 2 * view.inner <= Walker<Pass>::kLanes;
  return {&pass, packs ? PackedWalker<Pass>::Walk : WideWalker<Pass>::Walk,
          Walker<Pass>::PrependCarry};
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TRAVERSAL_H_
