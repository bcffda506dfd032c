// Scans a few vectors of narrow steps with a staged combiner, one part of its Join at a time.
// Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_STAGE_H_
#define CC_CPU_VECTOR_STAGE_H_

#include "cc/cpu/vector_packing.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// The vectors at site(0) to site(count - 1).
template <class Pass, class V, class Sites, class Levels>
class Stage {
  using C = typename Pass::Combiner;
  using Leader = typename C::Leader;
  using Follower = typename C::Follower;
  using Adder = typename C::Adder;
  using S = Aggregate<V, 2>;
  using Field = Aggregate<V, 1>;

 public:
  KS_INLINE Stage(const Pass& pass, const Packing<V>& packing, Sites site, int64_t count,
                  Levels levels)
      : pass_(pass), packing_(packing), site_(site), count_(count), levels_(levels) {}

  // Takes up to kStageVectors, and returns the carry after them. Both ways give the same values.
  KS_INLINE S Walk(S carry) const {
    if constexpr (!decltype(site_(0))::kIsMarked) {
      const V lead = carry.field[0];
      if (All(Leader::Value(Leader::Join({lead}, Lead())) == lead)) return WalkBehindLead(carry);
    }
    return WalkAsLeadChanges(carry);
  }

  // Of any number of plain vectors.
  KS_INLINE S Total() const {
    const V lead = Leader::Value(Lead());
    Field sum = Adder::template Identity<V>();
    for (int64_t i = 0; i < count_; ++i) sum = Adder::Join(sum, Rescaled(i, lead));
    return {lead, Adder::Value(TotalOfLanes<Adder>(sum))};
  }

 private:
  // The total of the first fields.
  KS_INLINE Field Lead() const {
    Field lead = Leader::template Identity<V>();
    for (int64_t i = 0; i < count_; ++i) lead = Leader::Join(First(i), lead);
    return TotalOfLanes<Leader>(lead);
  }

  // Far into a long segment, a new maximum is rare. Without one, the second field is a plain sum.
  KS_INLINE S WalkBehindLead(S carry) const {
    const V lead = carry.field[0];
    Field seconds[kStageVectors], second{carry.field[1]};
    for (int64_t i = 0; i < count_; ++i) seconds[i] = Rescaled(i, lead);
    for (int64_t i = 0; i < count_; ++i) {
      Field scanned = packing_.template Scan<Adder>(seconds[i], site_(i), levels_);
      seconds[i] = Adder::Join(second, scanned);
      second = Adder::Join(second, packing_.Total(scanned, site_(i)));
    }
    for (int64_t i = 0; i < count_; ++i) pass_.Store(site_(i), S{lead, Adder::Value(seconds[i])});
    return {lead, Adder::Value(second)};
  }

  // Scanning the first field, and then the second, takes one Rescaling rather than a Join a level.
  KS_INLINE S WalkAsLeadChanges(S carry) const {
    Field first{carry.field[0]}, second{carry.field[1]};
    V before[kStageVectors], firsts[kStageVectors], seconds[kStageVectors];
    S rescalings[kStageVectors];
    for (int64_t i = 0; i < count_; ++i) {
      auto at = site_(i);
      Field scanned = packing_.template Scan<Leader>(First(i), at, levels_);
      Field running = at.template Continue<Leader>(first, scanned);
      before[i] = Leader::Value(packing_.Previous(running, first, at));
      firsts[i] = Leader::Value(running);
      first = packing_.Total(running, at);
    }
    for (int64_t i = 0; i < count_; ++i) {
      rescalings[i] = C::Rescaling(before[i], pass_.Load(site_(i)), firsts[i]);
    }
    for (int64_t i = 0; i < count_; ++i) {
      auto at = site_(i);
      S scanned = packing_.template Scan<Follower>(rescalings[i], at, levels_);
      seconds[i] =
          Follower::Value(at.template Continue<Follower>(S{V(0), second.field[0]}, scanned));
      second = packing_.Total(Field{seconds[i]}, at);
    }
    for (int64_t i = 0; i < count_; ++i) pass_.Store(site_(i), S{firsts[i], seconds[i]});
    return {first.field[0], second.field[0]};
  }

  KS_INLINE Field First(int64_t i) const { return {pass_.Load(site_(i)).field[0]}; }
  KS_INLINE Field Rescaled(int64_t i, V lead) const {
    return {C::Rescaled(pass_.Load(site_(i)), lead)};
  }

  template <class Combiner>
  KS_INLINE Field TotalOfLanes(Field steps) const {
    return packing_.template TotalOf<Combiner>(steps, site_(0), levels_);
  }

  const Pass& pass_;
  const Packing<V>& packing_;
  Sites site_;
  int64_t count_;
  Levels levels_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_STAGE_H_
