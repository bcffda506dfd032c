// The mathematics of every scan. cc/core/combiner.h says what a combiner may be written in.

#ifndef CC_KERNELS_SCAN_COMBINERS_H_
#define CC_KERNELS_SCAN_COMBINERS_H_

#include "cc/core/combiner.h"
#include "cc/core/complex_lanes.h"
#include "cc/core/portability.h"
#include "cc/core/types.h"

namespace keras_scan {

// clang-format off
struct Sum : CombinerTraits<1, true, true> {
  static constexpr bool kNeverDips = true;
  template <class V> using S = Aggregate<V, 1>;
  template <class V> static KS_INLINE S<V> Identity() { return {V(0)}; }
  template <class V> static KS_INLINE S<V> Of(V x) { return {x}; }
  template <class V> static KS_INLINE V Value(S<V> s) { return s.field[0]; }
  template <class V> static KS_INLINE S<V> Join(S<V> earlier, S<V> later) {
    return {Value(earlier) + Value(later)};
  }
};

// Never reordered: the even steps of 2, 1/2, 2, 1/2, ... would overflow.
struct Product : CombinerTraits<1, true, false> {
  static constexpr bool kMultiplies = true;
  template <class V> using S = Aggregate<V, 1>;
  template <class V> static KS_INLINE S<V> Identity() { return {V(1)}; }
  template <class V> static KS_INLINE S<V> Of(V x) { return {x}; }
  template <class V> static KS_INLINE V Value(S<V> s) { return s.field[0]; }
  template <class V> static KS_INLINE S<V> Join(S<V> earlier, S<V> later) {
    return {Value(earlier) * Value(later)};
  }
};

template <bool kIsMax>
struct Extremum : CombinerTraits<1, false, true> {
  static constexpr bool kIsIdempotent = true;
  template <class V> using S = Aggregate<V, 1>;
  template <class V> static KS_INLINE S<V> Identity() {
    return {V(kIsMax ? kLowest<typename V::Scalar> : kHighest<typename V::Scalar>)};
  }
  template <class V> static KS_INLINE S<V> Of(V x) { return {x}; }
  template <class V> static KS_INLINE V Value(S<V> s) { return s.field[0]; }
  template <class V> static KS_INLINE S<V> Join(S<V> earlier, S<V> later) {
    const V a = Value(earlier), b = Value(later);
    return {WithNaNsOf(a, kIsMax ? Larger(a, b) : Smaller(a, b))};
  }
};
using Max = Extremum<true>;
using Min = Extremum<false>;

// An extremum E as {value, position}. The latest of equals wins. A position of -1 is no step's.
template <class E>
struct WithPosition : CombinerTraits<2, false, false> {
  static constexpr bool kHoldsPositions = true;
  template <class V> using S = Aggregate<V, 2>;
  template <class V> static KS_INLINE S<V> Identity() { return {E::Value(E::template Identity<V>()), V(-1)}; }
  template <class V> static KS_INLINE S<V> Join(S<V> earlier, S<V> later) {
    const auto& [v1, p1] = earlier.field;
    const auto& [v2, p2] = later.field;
    const V value = E::Value(E::Join(E::Of(v1), E::Of(v2)));
    const V if_later_wins = Select(p2 > V(-1), p2, p1);
    return {value, Select(IsNaN(v2), if_later_wins, Select(v2 == value, if_later_wins, p1))};
  }
};

// The map h -> a * h + b, as {a, b}. A segment's first step has a = 0, so b is the state.
struct Affine : CombinerTraits<2, true, false> {
  static constexpr bool kMultiplies = true;
  template <class V> using S = Aggregate<V, 2>;
  template <class V> static KS_INLINE S<V> Identity() { return {V(1), V(0)}; }
  template <class V> static KS_INLINE V Value(S<V> s) { return s.field[1]; }
  template <class V> static KS_INLINE S<V> AsCarry(S<V> s) { return {V(0), Value(s)}; }
  template <class V> static KS_INLINE S<V> Join(S<V> earlier, S<V> later) {
    const auto& [a1, b1] = earlier.field;  // GCC would take a copy of complex lanes through memory.
    const auto& [a2, b2] = later.field;
    return {a2 * a1, MulAdd(a2, b1, b2)};
  }
};

// A sum that starts again at some steps, as {whether it has, sum}. Not even an infinity passes.
struct RestartingSum : CombinerTraits<2, true, false> {
  static constexpr bool kIdentityMayLead = true;
  template <class V> using S = Aggregate<V, 2>;
  template <class V> static KS_INLINE S<V> Identity() { return {V(0), V(0)}; }
  template <class V> static KS_INLINE V Value(S<V> s) { return s.field[1]; }
  template <class V> static KS_INLINE S<V> AsCarry(S<V> s) { return {V(0), Value(s)}; }
  template <class V> static KS_INLINE S<V> Join(S<V> earlier, S<V> later) {
    const auto& [restarts1, sum1] = earlier.field;
    const auto& [restarts2, sum2] = later.field;
    return {EitherFlag(restarts1, restarts2), ZeroWhereFlagged(restarts2, sum1) + sum2};
  }
};

// x * y, where a 0 wins over an infinity, as that may be a finite value that overflowed.
template <class V> KS_INLINE V ProductOrZero(V x, V y) {
  const V product = x * y;
  if (__builtin_expect(!Any(IsNaN(product)), true)) return product;
  const auto has_zero = IsNaN(product) & ((x == V(0)) | (y == V(0)));
  return Select(IsNaN(x) | IsNaN(y), product, ZeroWhere(has_zero, product));
}

// exp(low - high) for low <= high, where equal infinities give 1.
template <class V> KS_INLINE V ExpOfGap(V low, V high) {
  return Exp(ZeroWhere(low == high, low - high));
}

// A sum of exponentials as {m, s}, which stands for s * exp(m), with m the greatest exponent.
struct LogSumExp : CombinerTraits<2, true, true> {
  static constexpr bool kIsStaged = true;
  using Leader = Max;
  using Follower = Affine;
  using Adder = Sum;
  template <class V> using S = Aggregate<V, 2>;
  template <class V> static KS_INLINE S<V> Identity() {
    return {V(kLowest<typename V::Scalar>), V(0)};
  }
  template <class V> static KS_INLINE S<V> Of(V x) { return {x, V(1)}; }
  template <class V> static KS_INLINE V Value(S<V> s) { return s.field[0] + Log(s.field[1]); }
  template <class V> static KS_INLINE S<V> Join(S<V> earlier, S<V> later) {
    const auto& [m1, s1] = earlier.field;
    const V m = Max::Value(Max::Join(Max::Of(m1), Max::Of(later.field[0])));
    auto rescaling = Rescaling(m1, later, m);
    return {m, MulAdd(rescaling.field[0], s1, rescaling.field[1])};
  }
  // The s of a stretch, under a maximum that is at least its own.
  template <class V> static KS_INLINE V Rescaled(S<V> stretch, V m) {
    return ExpOfGap(stretch.field[0], m) * stretch.field[1];
  }
  // Given the maxima before and after a stretch, s is a recurrence. One side needs no scaling.
  template <class V> static KS_INLINE Affine::S<V> Rescaling(V m_before, S<V> stretch, V m_after) {
    const auto& [m, s] = stretch.field;
    const auto stretch_leads = m > m_before;
    const V scale = ExpOfGap(Select(stretch_leads, m_before, m), m_after);
    return {Select(stretch_leads, scale, V(1)), Select(stretch_leads, s, scale * s)};
  }
};
// clang-format on

}  // namespace keras_scan

#endif  // CC_KERNELS_SCAN_COMBINERS_H_
