// Scans inside a vector that holds several narrow steps, in log time.
//
// Take a sum over 8 lanes, with 2 channels, a and b. The vector holds 4 steps. Each level cuts them
// into blocks of 1, 2, 4, ... steps, and every second block joins the last step of the one before:
//
//   loaded    a0  b0  a1    b1    a2    b2    a3    b3
//   level 0   a0  b0  a0:1  b0:1  a2    b2    a2:3  b2:3
//   level 1   a0  b0  a0:1  b0:1  a0:2  b0:2  a0:3  b0:3
//
// That is Scan (Sklansky's), where a0:2 is a0 + a1 + a2. Total then copies the last step to every
// pair of lanes, as the carry into the next vector. In reverse, the highest lanes come first.
//
// Short segments share a vector. Each lane knows which steps it would pass over at each level, as
// bits, and joins only if none of those restarts. If step 2 does, the result is a0, a0:1, a2, a2:3.
//
// Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_PACKING_H_
#define CC_CPU_VECTOR_PACKING_H_

#include "cc/cpu/vector_site.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// A number of levels and a direction that are known when compiling, for vectors that are full.
template <int kLevels, bool kIsReversed>
struct FixedLevels : std::integral_constant<int, kLevels> {};

// Lanes are in memory order. Direction and width only change the tables of lane indices.
template <class V>
class Packing {
  using Part = PartOf<V>;
  using Tag = typename Part::Tag;
  using IndexTag = hn::RebindToUnsigned<Tag>;
  using Index = hn::TFromD<IndexTag>;
  using Indices = typename Part::Indices;
  using Mask = typename Part::Mask;
  using Table = Permutation<Part>;
  static constexpr int kLanes = Part::kCount;

 public:
  static constexpr int kMaxLevels = Cuts<V>::kMaxLevels;

  KS_INLINE Packing(int64_t width, int64_t stride)
      : width_(width), stride_(stride), backwards_(-(stride < 0)), steps_(kLanes / int(width)) {
    Index channels[kLanes], places[kLanes], turns[kLanes];
    for (int lane = 0, place = 0, channel = 0; lane < kLanes; ++lane) {
      channels[lane] = channel;
      places[lane] = place;
      turns[lane] = place >= steps_ ? 0 : stride < 0 ? steps_ - 1 - place : place;
      if (++channel == width_) channel = 0, ++place;
    }
    channels_ = hn::LoadU(IndexTag(), channels);
    places_ = hn::LoadU(IndexTag(), places);
    const Indices turn = hn::LoadU(IndexTag(), turns), lane = hn::Iota(IndexTag(), 0);
    own_bit_ = hn::Shl(Splat(1), turn);
    bits_so_far_ = hn::Sub(hn::Add(own_bit_, own_bit_), Splat(1));
    previous_ = Table(hn::Sub(lane, Splat(stride)));
    last_step_ = LastStepOf(steps_ * width_);
    KS_UNROLL for (int level = 0; level < kMaxLevels; ++level) {
      const auto joins = hn::TestBit(turn, Splat(1 << level));
      const Indices in_block = hn::And(turn, Splat((1 << level) - 1));
      const Indices distance = hn::Mul(hn::Add(in_block, Splat(1)), Splat(stride));
      sources_[level] = Table(hn::Sub(lane, hn::IfThenElseZero(joins, distance)));
      const Indices before_block = hn::Sub(hn::Shr(own_bit_, in_block), Splat(1));
      passed_[level] = hn::IfThenElse(joins, hn::AndNot(before_block, bits_so_far_), Splat(-1));
      levels_ += 1 << level < steps_;
    }
    uncut_ = CutsOf(0);
  }

  // How many steps a vector holds.
  KS_INLINE int64_t steps() const { return steps_; }
  KS_INLINE int levels() const { return levels_; }
  KS_INLINE bool fills_vectors() const { return steps_ * width_ == kLanes; }

  // The site of some steps, from the one at `offset` onwards in the direction of the walk.
  template <bool kFull>
  KS_INLINE Site<V, kFull> SiteAt(int64_t offset, int64_t steps) const {
    const int64_t count = kFull ? kLanes : steps * width_;
    return {offset + (backwards_ & (width_ - count)), count, stride_};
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

  // The site of some steps, where bit i of `restarts` is that of the i-th one walked.
  template <bool kFull>
  KS_INLINE MarkedSite<V, kFull> Marked(Site<V, kFull> at, int64_t steps, uint32_t restarts) const {
    // A site has the lowest lanes. In reverse, those that it lacks would have come first.
    return {at, CutsOf(restarts, kFull ? 0 : backwards_ & (steps_ - steps))};
  }

  KS_INLINE Cuts<V> CutsOf(uint32_t restarts, int absent = 0) const {
    const Indices bits = Splat(restarts << absent), barriers = hn::Or(bits, Splat(1 << absent));
    Cuts<V> cuts{Has(bits, own_bit_), Has(bits, hn::Add(own_bit_, own_bit_)),
                 HasNone(bits, bits_so_far_), HasNone(barriers, own_bit_)};
    KS_UNROLL for (int level = 0; level < kMaxLevels; ++level) {
      cuts.joins[level] = HasNone(barriers, passed_[level]);
    }
    return cuts;
  }

  // The running aggregates of a site's steps. `levels` is levels(), which may be given as a
  // constant.
  template <class C, class S, class AnySite, class Levels>
  KS_INLINE S Scan(S steps, const AnySite& at, Levels levels) const {
    KS_UNROLL for (int level = 0; level < kMaxLevels; ++level) {
      if (level >= levels) break;
      S earlier = Permute(steps, sources_[level]);
      if constexpr (C::kIsIdempotent && !AnySite::kIsMarked) {
        steps = C::Join(earlier, steps);  // A lane without a source is its own.
      } else {
        steps = JoinLevel<C>(level, at, levels, earlier, steps);
      }
    }
    return steps;
  }

  // What each lane of `scanned` was one step earlier. Meaningless where a segment begins.
  template <class S, class AnySite>
  KS_INLINE S Previous(S scanned, S carry, const AnySite& at) const {
    return SelectAggregate(CutsAt(at).has_previous, Permute(scanned, previous_), carry);
  }

  // The aggregate of a site's last step, in the lanes of every step.
  template <class S, bool kFull>
  KS_INLINE S Total(S scanned, const Site<V, kFull>&) const {
    return Permute(scanned, last_step_);
  }
  template <class S>
  KS_INLINE S Total(S scanned, const MarkedSite<V, false>& at) const {
    return Permute(scanned, LastStepOf(at.count));
  }
  template <class C, class S, class AnySite, class Levels>
  KS_INLINE S TotalOf(S steps, const AnySite& at, Levels levels) const {
    return Total(Scan<C>(steps, at, levels), at);
  }
  template <class S>
  KS_INLINE S Spread(S one_step) const {
    return Permute(one_step, Table(channels_));
  }

  // Joins the steps of two vectors in pairs, which leaves one. `low` is the lower in memory.
  template <class C, bool kFull, class S, class Levels>
  KS_INLINE S JoinPairs(S low, S high, Levels levels) const {
    S even, odd;
    KS_UNROLL for (int p = 0; p < S::kParts; ++p) {
      even.part(p) = Pick<false, kFull>(low.part(p).raw, high.part(p).raw, levels);
      odd.part(p) = Pick<true, kFull>(low.part(p).raw, high.part(p).raw, levels);
    }
    return stride_ < 0 ? C::Join(odd, even) : C::Join(even, odd);
  }

 private:
  using Raw = hn::Vec<Tag>;

  static KS_INLINE Indices Splat(int64_t index) { return hn::Set(IndexTag(), index); }

  static KS_INLINE Mask HasNone(Indices bits, Indices among) {
    return {hn::RebindMask(Tag(), hn::Eq(hn::And(bits, among), Splat(0)))};
  }
  static KS_INLINE Mask Has(Indices bits, Indices one) {
    return {hn::RebindMask(Tag(), hn::TestBit(bits, one))};
  }

  template <class S>
  static KS_INLINE S Permute(S aggregate, const Table& table) {
    KS_UNROLL for (int p = 0; p < S::kParts; ++p) aggregate.part(p) = table(aggregate.part(p));
    return aggregate;
  }

  KS_INLINE Table LastStepOf(int64_t count) const {
    return Table(hn::Add(channels_, Splat(~backwards_ & (count - width_))));
  }

  // The even or the odd steps of two vectors. Before AVX-512, a lookup in two is slow.
  template <bool kOdd, bool kFull, class Levels>
  KS_INLINE Raw Pick(Raw low, Raw high, Levels levels) const {
    const Tag tag;
    if (levels == 0) return kOdd ? high : low;
    if (kFull && levels == kMaxLevels) {
      return kOdd ? hn::ConcatOdd(tag, high, low) : hn::ConcatEven(tag, high, low);
    }
    if (kFull && levels == 1) {
      return kOdd ? hn::ConcatUpperUpper(tag, high, low) : hn::ConcatLowerLower(tag, high, low);
    }
    const Indices used = Splat(steps_ * width_);
    const Indices lane = hn::Sub(hn::Iota(IndexTag(), 0), channels_);
    const Indices from = hn::Add(hn::Add(lane, lane), hn::Add(channels_, Splat(kOdd * width_)));
    const Indices in_high =
        hn::And(hn::Add(hn::Sub(from, used), Splat(kLanes)), Splat(2 * kLanes - 1));
    return hn::TwoTablesLookupLanes(
        tag, low, high, hn::IndicesFromVec(tag, hn::IfThenElse(hn::Lt(from, used), from, in_high)));
  }

  template <class C, class AnySite, class S>
  KS_INLINE S JoinLevel(int level, const AnySite& at, int, S earlier, S later) const {
    return JoinWhere<C>(CutsAt(at).joins[level], earlier, later);
  }
  // Four lanes of a known direction select by constants, which is AVX2's cheapest instruction.
  template <class C, int kLevels, bool kIsReversed, class S>
  KS_INLINE S JoinLevel(int level, const Site<V, true>&, FixedLevels<kLevels, kIsReversed>,
                        S earlier, S later) const {
    static_assert(kLanes == 4);
    S low = later, high = C::Join(earlier, later);
    if (kIsReversed) std::swap(low, high);
    KS_UNROLL for (int p = 0; p < S::kParts; ++p) {
      const Raw lower = low.part(p).raw, upper = high.part(p).raw;
      low.part(p) = level + 1 < kLevels ? hn::OddEven(upper, lower)
                                        : hn::ConcatUpperLower(Tag(), upper, lower);
    }
    return low;
  }

  template <class AnySite>
  KS_INLINE const Cuts<V>& CutsAt(const AnySite& at) const {
    if constexpr (AnySite::kIsMarked) {
      return at;
    } else {
      return uncut_;
    }
  }

  const int64_t width_, stride_;
  const int64_t backwards_;  // All bits, or none.
  const int steps_;
  int levels_ = 0;
  Indices channels_, places_;  // Of each lane: its channel, and its step in memory order.
  // Steps as bits, in the order walked: the lane's own, and all up to that.
  Indices own_bit_, bits_so_far_;
  Table previous_, last_step_;
  // For each level: the lane that is joined, and the steps passed over.
  Table sources_[kMaxLevels];
  Indices passed_[kMaxLevels];
  Cuts<V> uncut_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_PACKING_H_
