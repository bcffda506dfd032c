// Finds where regrouping may have taken a partial result out of its type's range, although a plain
// loop would have stayed inside. The walkers then take those steps one by one.
//
// An overflow leaves an infinity or a NaN. An underflow leaves a product of 0, but so does any
// decay in time, so that is a fault only if what it lost could show.
//
// Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_RANGE_H_
#define CC_CPU_VECTOR_RANGE_H_

#include <limits>

#include "cc/core/combiner.h"
#include "cc/cpu/lanes.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// Float32 has room to spare in its float64 lanes, and so has a float16 sum in float32.
template <class C, class T>
inline constexpr bool kMayLeaveRange =
    C::kRounds && !C::kIsStaged && !std::is_integral_v<T> && !kCarriesInFloat64<C, T> &&
    (C::kMultiplies || !std::is_same_v<T, Float16>);

template <class C, class T>
inline constexpr bool kMayUnderflow = C::kMultiplies && kMayLeaveRange<C, T>;

template <class V>
using LimitsOf = std::numeric_limits<typename V::Scalar>;

// The magnitude, or for a complex number up to 1.42 times that.
template <class V>
KS_INLINE PartOf<V> Size(V x) {
  if constexpr (kIsComplex<V>) {
    return Size(x.real) + Size(x.imag);
  } else {
    return hn::Abs(x.raw);
  }
}

template <class V>
KS_INLINE auto IsNotFinite(V x) {
  return IsNaN(x - x);
}

// Whether the product of a stretch's factors has underflowed, or is 0.
template <class V, int kFields>
KS_INLINE auto HasVanished(Aggregate<V, kFields> stretch) {
  return PartOf<V>(LimitsOf<V>::min()) > Size(stretch.field[0]);
}

// Whether two results differ by more than regrouping rounds, if their terms are about this large.
template <class V>
KS_INLINE auto Differ(V x, V y, PartOf<V> terms) {
  return Size(x - y) > PartOf<V>(256 * LimitsOf<V>::epsilon()) * terms;
}

// Watches the steps of a total.
template <class C, class V>
class Extent {
  using Real = PartOf<V>;

 public:
  KS_INLINE Extent() : squared_factors_(0), values_(0) {}

  KS_INLINE void Add(Aggregate<V, C::kFields> step) {
    const V square = step.field[0] * Conjugate(step.field[0]);
    squared_factors_ = Larger(Aggregate<V, 1>{square}.part(0), squared_factors_);
    values_ = Larger(Size(C::Value(step)), values_);
  }

  // The most that any one of them adds to a later step.
  KS_INLINE double largest_term() const {
    if (Any(squared_factors_ > Real(1))) return kHighest<double>;
    return hn::ReduceMax(typename Real::Tag(), values_.raw);
  }

 private:
  Real squared_factors_, values_;
};

// The lanes in which a total that has vanished may lack a term that a plain loop would still have.
template <class C, class S, class V = decltype(C::Value(S()))>
KS_INLINE auto MayLackATerm(S carry, S total, double largest_term) {
  using Real = PartOf<V>;
  const Real start = Size(C::Value(carry));
  Real largest = Larger(start, Real(largest_term));
  if constexpr (C::kFields == 1) largest = ZeroWhere(start == Real(0), largest);
  const Real most_lost = largest * Real(LimitsOf<V>::min() / LimitsOf<V>::epsilon());
  const Real result = Size(C::Value(C::Join(carry, total)));
  return HasVanished(total) & (largest > Real(1)) & (most_lost > result);
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_RANGE_H_
