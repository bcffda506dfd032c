// What a traversal knows of a combiner: an associative way to join the aggregates of two adjacent
// stretches of steps. cc/kernels/scan/combiners.h has the combiners themselves.
//
// A combiner is written over V, a device's vector of lanes, which supplies arithmetic, comparisons,
// Select, ZeroWhere, ZeroUnless, MulAdd, IsNaN, WithNaNsOf, Larger and Smaller (which give their
// second argument for a tie or a NaN), Exp (for arguments up to 0) and Log (for arguments from 1).
// A field may hold a condition, as V::Flag() or 0, for EitherFlag and ZeroWhereFlagged.
// Complex lanes have less: see complex_lanes.h.

#ifndef CC_CORE_COMBINER_H_
#define CC_CORE_COMBINER_H_

#include <type_traits>

#include "cc/core/portability.h"
#include "cc/core/types.h"

namespace keras_scan {

// The aggregate of a stretch of steps.
template <class V, int kFields>
struct Aggregate {
  static constexpr int kParts = kFields * (1 + kIsComplex<V>);

  // The fields as real lanes, for code that only moves them.
  KS_INLINE PartOf<V>& part(int i) {
    if constexpr (kIsComplex<V>) {
      return i % 2 == 0 ? field[i / 2].real : field[i / 2].imag;
    } else {
      return field[i];
    }
  }

  V field[kFields];
};

template <int kFieldCount, bool kDoesRound, bool kMayReorder>
struct CombinerTraits {
  static constexpr int kFields = kFieldCount;
  // Whether joining rounds, so that a long float32 scan needs a wider accumulator.
  static constexpr bool kRounds = kDoesRound;
  // Whether a total may be taken in any order, not just in any grouping.
  static constexpr bool kReorders = kMayReorder;
  // Whether it multiplies its first fields.
  static constexpr bool kMultiplies = false;
  // Whether Join(Identity, s) is s, even if s is infinite.
  static constexpr bool kIdentityMayLead = kFieldCount == 1;
  // Whether Join(s, s) is s.
  static constexpr bool kIsIdempotent = false;
  // Whether a field holds positions along the axis, which need 64 bits whatever the elements.
  static constexpr bool kHoldsPositions = false;
  // Whether steps that are not negative must never lower the value, however they are grouped.
  static constexpr bool kNeverDips = false;
  // Whether Join is so costly that it pays to work in stages. The combiner then names a Leader,
  // which scans the first field alone, and a Follower, which scans the second through Rescaling.
  // While the first field stands still, an Adder scans the second, as Rescaled gives it.
  static constexpr bool kIsStaged = false;

  // What later steps need of an aggregate that reaches back to its segment's start. This file is
  // compiled for no SIMD target, so it must not pass vectors by value.
  template <class S>
  static KS_INLINE const S& AsCarry(const S& running) {
    return running;
  }
};

// A product over a stretch may overflow where no running value does, which each device must guard
// against.
template <class Combiner, class T>
inline constexpr bool kMayOverflow = Combiner::kMultiplies && !std::is_integral_v<T>;

template <class Combiner, class T>
inline constexpr bool kCarriesInFloat64 =
    Combiner::kHoldsPositions ? sizeof(T) < 8
                              : Combiner::kRounds && std::is_same_v<PartOf<T>, float>;

// The type that carries a scan of T over any distance.
template <class Combiner, class T>
using Accumulator =
    std::conditional_t<kCarriesInFloat64<Combiner, T>,
                       std::conditional_t<kIsComplex<T>, Complex<double>, double>, Widened<T>>;

}  // namespace keras_scan

#endif  // CC_CORE_COMBINER_H_
