// What a traversal knows of a combiner: an associative way to join the summaries of two adjacent
// stretches of steps. cc/kernels/scan/combiners.h has the combiners themselves.
//
// A combiner is written over V, a device's vector of lanes, which supplies arithmetic, comparisons,
// Select, MulAdd, IsNaN, Larger and Smaller (which give their second argument for a tie or a NaN),
// Exp (for arguments up to 0) and Log (for arguments from 1).

#ifndef CC_CORE_COMBINER_H_
#define CC_CORE_COMBINER_H_

#include <type_traits>

#include "cc/core/types.h"

namespace keras_scan {

// The summary of a stretch of steps.
template <class V, int kFields>
struct Summary {
  V field[kFields];
};

template <int kFieldCount, bool kDoesRound, bool kMayReorder>
struct CombinerTraits {
  static constexpr int kFields = kFieldCount;
  // Whether joining rounds, so that a long float32 scan needs a wider accumulator.
  static constexpr bool kRounds = kDoesRound;
  // Whether a total may be taken in any order, not just in any grouping.
  static constexpr bool kReorders = kMayReorder;
  // Whether steps that are not negative must never lower the value, however they are grouped.
  static constexpr bool kNeverDips = false;
  // Whether Join is so costly that it pays to work in stages. The combiner then names a Leader,
  // which scans the first field alone, and a Follower, which scans the second through Rescaling.
  static constexpr bool kIsStaged = false;
};

// Whether a combiner multiplies its first fields. Their product over a stretch may then overflow
// where no running value does, which each device must guard against.
template <class Combiner, class T>
inline constexpr bool kMayOverflow = !Combiner::kReorders && !std::is_integral_v<T>;

// The type that carries a scan of T over any distance.
template <class Combiner, class T>
using Accumulator =
    std::conditional_t<Combiner::kRounds && std::is_same_v<T, float>, double, Widened<T>>;

}  // namespace keras_scan

#endif  // CC_CORE_COMBINER_H_
