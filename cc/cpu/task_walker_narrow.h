// The walker for narrow steps, down to one element: a vector holds several.
// Included after simd_begin.h.

#ifndef CC_CPU_TASK_WALKER_NARROW_H_
#define CC_CPU_TASK_WALKER_NARROW_H_

#include "cc/cpu/task_walker.h"
#include "cc/cpu/vector_packing.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
class NarrowWalker : Walker<Pass> {
  using Base = Walker<Pass>;
  using Base::kLanes, Base::pass_, Base::stores_, Base::stride_, Base::width_;
  using typename Base::C, typename Base::S, typename Base::V;
  // Float32 data has room to spare in its float64 lanes, and so has a 16-bit sum in float32.
  static constexpr bool kMayNeedMending = C::kNeverDips
                                              ? std::is_same_v<typename Pass::Element, double>
                                              : kMayOverflow<C, typename Pass::Element> &&
                                                    !kCarriesInFloat64<C, typename Pass::Element>;

 public:
  static void Walk(const void* pass, const Route& route, const Batch& batch) {
    const NarrowWalker walker(*static_cast<const Pass*>(pass), route, batch);
    // A pass looks up to two steps away, which the outer pieces keep inside the tensor.
    constexpr int kOuter = 2;
    const int inner = batch.count - 2 * kOuter;
    const bool shares = inner > 0 && route.state_end == Route::kNoState && !C::kHoldsPositions &&
                        walker.WalkTogether(batch.pieces + kOuter, inner);
    for (int i = 0; i < batch.count; ++i) {
      if (shares && i == kOuter) i += inner;
      const S start =
          batch.carry_in ? *static_cast<const S*>(batch.carry_in) : C::template Identity<V>();
      const S carry = walker.WalkPiece(batch.pieces[i], start);
      if (batch.carry_out) *static_cast<S*>(batch.carry_out) = carry;
    }
  }

 private:
  KS_INLINE NarrowWalker(const Pass& pass, const Route& route, const Batch& batch)
      : Base(pass, route, batch), packing_(width_, stride_) {}

  // Walks site(0) to site(vectors - 1).
  template <class Sites>
  KS_INLINE S WalkVectors(int64_t vectors, Sites site, S carry) const {
    if constexpr (C::kIsStaged) return WalkInStages(vectors, site, carry);
    for (int64_t i = 0; i < vectors; ++i) {
      const auto at = site(i);
      this->PrefetchFor(at);
      const S steps = pass_.Load(at), scanned = packing_.template Scan<C>(steps, at);
      const S running = at.template Continue<C>(carry, scanned);
      if constexpr (kMayNeedMending) {
        if (HWY_UNLIKELY(Any(Faults(at, steps, running, carry)))) {
          carry = Mend(at, steps, running, carry);
          continue;
        }
      }
      if (stores_) pass_.Store(at, running);
      if constexpr (std::is_same_v<decltype(site(0)), SharedSite<V>>) {
        carry = packing_.Total(running, at.count);
      } else {  // Joining again keeps the permute off the chain of carries.
        carry = C::Join(carry, packing_.Total(scanned, at.count));
      }
    }
    return carry;
  }

  // The lanes that regrouping may have spoilt: a product that is not finite, or a sum that fell
  // although its term is not negative.
  template <class AnySite>
  KS_INLINE auto Faults(const AnySite& at, S steps, S running, S carry) const {
    const V value = C::Value(running);
    if constexpr (C::kNeverDips) {
      const V before = Select(at.first, value, C::Value(packing_.Previous(running, carry, at)));
      return Select(V(0) > C::Value(steps), value, before) > value;
    } else {
      return IsNaN(value - value);
    }
  }

  // Gives each faulty lane what a plain loop would, from the lane before. No other lane changes a
  // bit, as it may be of another row. Stores the vector, and returns its carry.
  template <class AnySite>
  KS_INLINE S Mend(const AnySite& at, S steps, S running, S carry) const {
    for (int64_t done = 0; done < packing_.steps(); ++done) {
      const S next = C::Join(packing_.Previous(running, carry, at), steps);
      running = SelectSummary(Faults(at, steps, running, carry),
                              SelectSummary(at.first, steps, next), running);
    }
    if (stores_) pass_.Store(at, running);
    return packing_.Total(running, at.count);
  }

  // Scanning the first field, and then the second, takes one Rescaling rather than a Join a level.
  template <class Sites>
  KS_INLINE S WalkInStages(int64_t vectors, Sites site, S carry) const {
    using Leader = typename C::Leader;
    using Follower = typename C::Follower;
    using Field = Summary<V, 1>;
    Field first{carry.field[0]}, second{carry.field[1]};
    for (int64_t done = 0; done < vectors; done += kStageVectors) {
      const int64_t count = std::min(kStageVectors, vectors - done);
      V before[kStageVectors], firsts[kStageVectors], seconds[kStageVectors];
      S rescalings[kStageVectors];
      for (int64_t i = 0; i < count; ++i) {
        const auto at = site(done + i);
        const Field scanned = packing_.template Scan<Leader>(Field{pass_.Load(at).field[0]}, at);
        const Field running = at.template Continue<Leader>(first, scanned);
        before[i] = packing_.Previous(running, first, at).field[0];
        firsts[i] = running.field[0];
        first = packing_.Total(running, at.count);
      }
      for (int64_t i = 0; i < count; ++i) {
        const auto at = site(done + i);
        this->PrefetchFor(at);
        rescalings[i] = C::Rescaling(before[i], pass_.Load(at), firsts[i]);
      }
      for (int64_t i = 0; i < count; ++i) {
        const auto at = site(done + i);
        const S scanned = packing_.template Scan<Follower>(rescalings[i], at);
        seconds[i] =
            Follower::Value(at.template Continue<Follower>(S{V(0), second.field[0]}, scanned));
        second = packing_.Total(Field{seconds[i]}, at.count);
      }
      for (int64_t i = 0; stores_ && i < count; ++i) {
        pass_.Store(site(done + i), S{firsts[i], seconds[i]});
      }
    }
    return {first.field[0], second.field[0]};
  }

  // The total of kStageVectors full vectors, for less than it takes to scan them.
  template <class Sites>
  KS_INLINE S TotalOfStage(Sites site) const {
    S parts[kStageVectors];
    for (int64_t i = 0; i < kStageVectors; ++i) {
      this->PrefetchFor(site(i));
      parts[i] = pass_.Load(site(i));
    }
    for (int64_t count = kStageVectors / 2; count > 0; count /= 2) {
      for (int64_t i = 0; i < count; ++i) {
        parts[i] = packing_.template JoinPairs<C>(parts[2 * i], parts[2 * i + 1]);
      }
    }
    return packing_.Total(packing_.template Scan<C>(parts[0], site(0)), kLanes);
  }

  // The site of `count` steps of a piece, from `step` onwards.
  template <bool kFull>
  KS_INLINE auto InteriorSite(const Piece& piece, int64_t step, int64_t count) const {
    auto at = packing_.template SiteAt<kFull>(piece.offset + step * stride_, count);
    if constexpr (C::kHoldsPositions) {
      at.position = packing_.Positions(this->PositionOf(piece, step), count);
    }
    return at;
  }

  // Complex joins are too costly to make at every level of every vector. So with one channel, each
  // lane walks a run of steps, as a GPU's thread does, and only the runs' totals are scanned across
  // the lanes. Returns the steps walked. It stops where a partial product may have overflowed.
  KS_INLINE int64_t WalkRuns(const Piece& piece, int64_t first, int64_t steps, S& carry) const {
    const auto lanes = packing_.template SiteAt<true>(0, kLanes);
    int64_t done = 0;
    for (int64_t run; (run = std::min((steps - done) / kLanes, kStageVectors)) > 1;
         done += run * kLanes) {
      const int64_t start = piece.offset + (first + done) * stride_;
      const int64_t lowest = stride_ < 0 ? start - (kLanes - 1) * run : start;
      const auto site = [&](int64_t i) KS_INLINE_LAMBDA {
        return Site<V, true, true>{lowest + i * stride_, run, stride_};
      };
      S running[kStageVectors];
      S total = running[0] = pass_.Load(site(0));
      for (int64_t i = 1; i < run; ++i) {
        this->PrefetchFor(Site<V, true>{start + i * kLanes * stride_});
        running[i] = total = C::Join(total, pass_.Load(site(i)));
      }
      const S ends = C::Join(carry, packing_.template Scan<C>(total, lanes));
      if (HWY_UNLIKELY(Any(IsNaN(C::Value(ends) - C::Value(ends))))) break;
      const S before = packing_.Previous(ends, carry, lanes);
      for (int64_t i = 0; stores_ && i < run; ++i)
        pass_.Store(site(i), C::Join(before, running[i]));
      carry = packing_.Total(ends, kLanes);
    }
    return done;
  }

  // Walks steps that touch neither end of their segment, as far as the pass can see.
  KS_INLINE S WalkInterior(const Piece piece, int64_t step, int64_t steps, S carry) const {
    if constexpr (kIsComplex<V>) {
      const int64_t done = width_ == 1 ? WalkRuns(piece, step, steps, carry) : 0;
      step += done, steps -= done;
    }
    const int64_t each = packing_.steps();
    if (each * width_ == kLanes) {
      const auto full = [&](int64_t i) KS_INLINE_LAMBDA {
        return InteriorSite<true>(piece, step + i * each, each);
      };
      int64_t vectors = steps * width_ / kLanes;
      steps -= vectors * each;
      if (C::kReorders && !stores_) {
        S totals = C::template Identity<V>();
        for (; vectors > 0; --vectors, step += each) {
          this->PrefetchFor(full(0));
          totals = C::Join(totals, pass_.Load(full(0)));
        }
        carry = C::Join(carry, packing_.Total(packing_.template Scan<C>(totals, full(0)), kLanes));
      }
      for (; !C::kReorders && !stores_ && vectors >= kStageVectors; vectors -= kStageVectors) {
        carry = C::Join(carry, TotalOfStage(full));
        step += kStageVectors * each;
      }
      carry = WalkVectors(vectors, full, carry);
      step += vectors * each;
    }
    const auto partial = [&](int64_t i) KS_INLINE_LAMBDA {
      return InteriorSite<false>(piece, step + i * each, std::min(each, steps - i * each));
    };
    // A division would cost a short line as much as its scan does.
    return WalkVectors(steps <= each ? steps > 0 : CeilDiv(steps, each), partial, carry);
  }

  // A step at either end of a segment goes alone, so that a site is all of one kind.
  KS_INLINE S WalkPiece(const Piece& piece, S carry) const {
    if (piece.fills) this->FillSkippedStep(piece);
    if (piece.steps == 0) return carry;
    constexpr bool kMayPartFirst = Pass::kSeesFirst || Base::kStateIsFirst;
    constexpr bool kMayPartLast = Pass::kSeesLast || !Base::kStateIsFirst;
    const bool has_state = piece.state_offset >= 0;
    const int64_t begin = kMayPartFirst && piece.opens && (Pass::kSeesFirst || has_state);
    const bool parts_last = kMayPartLast && piece.closes && (Pass::kSeesLast || has_state);
    const int64_t end = std::max(begin, piece.steps - parts_last);
    if (begin > 0) {
      carry =
          packing_.Total(this->template WalkSteps<false>(piece, 0, 1, 0, width_, carry), width_);
    }
    carry = WalkInterior(piece, begin, end - begin, carry);
    if (kMayPartLast && end < piece.steps) {
      this->template WalkSteps<false>(piece, end, end + 1, 0, width_, carry);
    }
    return carry;
  }

  // Walks whole segments as one run, unless they are long or lie apart.
  KS_INLINE bool WalkTogether(const Piece* pieces, int count) const {
    const int64_t skipped = pieces[0].fills, start = pieces[0].offset - skipped * stride_;
    const Piece& final = pieces[count - 1];
    const int64_t steps = (final.offset - start) / stride_ + final.steps;
    if (steps > kSharedSteps * count) return false;

    // A vector of bytes counts the steps at each segment's start. Deeper ones are only "far".
    const hn::Full128<uint8_t> bytes;
    uint8_t depths[kSharedSteps * kPiecesPerBatch + 2 * hn::MaxLanes(bytes)];
    std::memset(depths, hn::MaxLanes(bytes), steps + 2 * hn::MaxLanes(bytes));
    int64_t marked = 0;
    for (int i = 0; i < count; marked += skipped + pieces[i++].steps) {
      depths[marked] = 0;  // A skipped step is a segment of its own, overwritten below.
      hn::StoreU(hn::Iota(bytes, 0), bytes, depths + marked + skipped);
    }
    if (marked != steps) return false;
    depths[steps] = 0;

    const int64_t each = packing_.steps();
    const auto shared = [&](int64_t i) KS_INLINE_LAMBDA {
      const int64_t step = i * each;
      return packing_.SharedSiteAt(start + step * stride_, std::min(each, steps - step),
                                   depths + step);
    };
    WalkVectors(CeilDiv(steps, each), shared, C::template Identity<V>());
    for (int i = 0; skipped && i < count; ++i) this->FillSkippedStep(pieces[i]);
    return true;
  }

  const Packing<V> packing_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TASK_WALKER_NARROW_H_
