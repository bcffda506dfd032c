// Scans inside a vector that holds several narrow steps, in log time.
//
// Take a sum over 8 lanes, with 2 channels, a and b. The vector holds 4 steps. At each level, every
// lane joins the one that is 1, 2, 4, ... steps earlier, if the vector has one:
//
//   loaded    a0  b0  a1    b1    a2    b2    a3    b3
//   level 0   a0  b0  a0:1  b0:1  a1:2  b1:2  a2:3  b2:3      from 2 lanes down
//   level 1   a0  b0  a0:1  b0:1  a0:2  b0:2  a0:3  b0:3      from 4 lanes down
//
// That is Scan, where a0:2 is a0 + a1 + a2. Total then copies the last step, a0:3 b0:3, to every
// pair of lanes, as the carry into the next vector. In reverse, lanes join higher ones instead.
//
// Short segments share a vector. If one opens at step 2, the steps' depths in their segments are
// 0 1 0 1, and no lane reaches further back than its depth. The result is a0, a0:1, a2, a2:3.
//
// Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_PACKING_H_
#define CC_CPU_VECTOR_PACKING_H_

#include "cc/cpu/vector_site.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// Lanes are in memory order. Direction and width only change the tables of lane indices.
template <class V>
class Packing {
  using Part = PartOf<V>;
  using Tag = typename Part::Tag;
  using IndexTag = hn::RebindToUnsigned<Tag>;
  using Index = hn::TFromD<IndexTag>;
  using Indices = typename Part::Indices;
  using Mask = typename Part::Mask;
  static constexpr int kLanes = Part::kCount, kMaxLevels = hwy::CeilLog2(kLanes);

 public:
  KS_INLINE Packing(int64_t width, int64_t stride)
      : width_(width), stride_(stride), steps_(kLanes / width_) {
    Index channels[kLanes], places[kLanes];
    for (int lane = 0, place = 0, channel = 0; lane < kLanes; ++lane) {
      channels[lane] = channel;
      places[lane] = place;
      if (++channel == width_) channel = 0, ++place;
    }
    channels_ = hn::LoadU(IndexTag(), channels);
    places_ = hn::LoadU(IndexTag(), places);
    for (int level = 0; level < kMaxLevels; ++level) {
      sources_[level] = hn::Iota(IndexTag(), static_cast<Index>(-stride * (1 << level)));
      levels_ += 1 << level < steps_;
    }
  }

  // How many steps a vector holds.
  KS_INLINE int64_t steps() const { return steps_; }

  // The site of some steps, from the one at `offset` onwards in the direction of the walk.
  template <bool kFull>
  KS_INLINE Site<V, kFull> SiteAt(int64_t offset, int64_t steps) const {
    const int64_t count = kFull ? kLanes : steps * width_;
    return {stride_ < 0 ? offset + width_ - count : offset, count, stride_};
  }

  // The position of each lane's step, in a site of some steps from the one at `first` onwards.
  KS_INLINE V Positions(int64_t first, int64_t steps) const {
    const auto places = hn::BitCast(hn::RebindToSigned<Tag>(), places_);
    const V lowest(stride_ < 0 ? first - steps + 1 : first);
    if constexpr (std::is_integral_v<typename V::Scalar>) {
      return lowest + V(places);
    } else {
      return lowest + V(hn::ConvertTo(Tag(), places));
    }
  }

  // A site where depths[i] steps of its segment lie before the i-th step walked.
  KS_INLINE SharedSite<V> SharedSiteAt(int64_t offset, int64_t steps, const uint8_t* depths) const {
    const auto table = hn::IndicesFromVec(IndexTag(), InRange(Turns(steps)));
    const auto spread = [table](const uint8_t* from) KS_INLINE_LAMBDA {
      const auto bytes = hn::LoadU(hn::Rebind<uint8_t, IndexTag>(), from);
      return hn::TableLookupLanes(hn::PromoteTo(IndexTag(), bytes), table);
    };
    const Indices depth = spread(depths), one = Splat(1);
    return {SiteAt<false>(offset, steps), Below(depth, one), Below(spread(depths + 1), one), depth,
            Below(depth, hn::Add(Turns(steps), one))};
  }

  // The running summaries of a site's steps.
  template <class C, class S, class AnySite>
  KS_INLINE S Scan(S steps, const AnySite& at) const {
    KS_UNROLL for (int level = 0; level < kMaxLevels; ++level) {
      if (level >= levels_) break;
      steps = SelectSummary(HasSource(level, at), C::Join(Permute(steps, sources_[level]), steps),
                            steps);
    }
    return steps;
  }

  // What each lane of `scanned` was one step earlier. Meaningless where a segment begins.
  template <class S, class AnySite>
  KS_INLINE S Previous(S scanned, S carry, const AnySite& at) const {
    return SelectSummary(HasSource(0, at), Permute(scanned, sources_[0]), carry);
  }

  // The summary of the last step among the first `count` lanes, in the lanes of every step.
  template <class S>
  KS_INLINE S Total(S scanned, int64_t count) const {
    return Permute(scanned, hn::Add(channels_, Splat(stride_ < 0 ? 0 : count - width_)));
  }

  // Joins the steps of two full vectors in pairs, which leaves one.
  template <class C, class S>
  KS_INLINE S JoinPairs(S earlier, S later) const {
    // Going backwards, `later` is the lower in memory, and so is each pair's later step.
    const Indices lower = hn::Sub(hn::ShiftLeft<1>(hn::Iota(IndexTag(), 0)), channels_);
    const auto pick = [&](int64_t shift) KS_INLINE_LAMBDA {
      const Indices from = hn::Xor(lower, Splat(stride_ < 0 ? shift ^ width_ ^ kLanes : shift));
      const auto table = hn::IndicesFromVec(Tag(), from);
      S picked;
      KS_UNROLL for (int p = 0; p < S::kParts; ++p) {
        picked.part(p) =
            hn::TwoTablesLookupLanes(Tag(), earlier.part(p).raw, later.part(p).raw, table);
      }
      return picked;
    };
    return C::Join(pick(0), pick(width_));
  }

 private:
  static KS_INLINE Indices Splat(int64_t index) { return hn::Set(IndexTag(), index); }
  static KS_INLINE Indices InRange(Indices from) { return hn::And(from, Splat(kLanes - 1)); }
  static KS_INLINE Mask Below(Indices a, Indices b) {
    return {hn::RebindMask(Tag(), hn::Lt(a, b))};
  }

  template <class S>
  static KS_INLINE S Permute(S summary, Indices from) {
    const auto table = hn::IndicesFromVec(Tag(), InRange(from));
    KS_UNROLL for (int p = 0; p < S::kParts; ++p) {
      summary.part(p) = hn::TableLookupLanes(summary.part(p).raw, table);
    }
    return summary;
  }

  // How many of a site's steps are walked before each lane's.
  KS_INLINE Indices Turns(int64_t steps) const {
    return stride_ < 0 ? hn::Sub(Splat(steps - 1), places_) : places_;
  }

  // Whether the step 2^level before each lane's is in the site, and in the lane's segment.
  template <bool kFull>
  KS_INLINE Mask HasSource(int level, const Site<V, kFull>& at) const {
    return Below(sources_[level], Splat(at.count));  // Unsigned: a lane below 0 is out too.
  }
  KS_INLINE Mask HasSource(int level, const SharedSite<V>& at) const {
    return Below(sources_[level], Splat(at.count)) & Below(Splat((1 << level) - 1), at.depth);
  }

  const int width_;
  const int64_t stride_;
  const int steps_;
  int levels_ = 0;
  Indices channels_, places_;    // Of each lane: its channel, and its step in memory order.
  Indices sources_[kMaxLevels];  // The lane 2^level steps earlier.
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_PACKING_H_
