// Complex arithmetic over a device's real lanes, so that a combiner serves complex numbers as it
// is. On a CPU, included after simd_begin.h.

#ifndef CC_CORE_COMPLEX_LANES_H_
#define CC_CORE_COMPLEX_LANES_H_

#include "cc/core/portability.h"
#include "cc/core/types.h"

namespace keras_scan {

template <class V>
struct ComplexLanes {
  using Scalar = typename V::Scalar;

  ComplexLanes() = default;
  KS_INLINE ComplexLanes(V real, V imag) : real(real), imag(imag) {}
  KS_INLINE explicit ComplexLanes(Scalar value) : real(value), imag(Scalar{0}) {}

  V real, imag;
};

// clang-format off
template <class V> KS_INLINE ComplexLanes<V> operator+(ComplexLanes<V> a, ComplexLanes<V> b) {
  return {a.real + b.real, a.imag + b.imag};
}
template <class V> KS_INLINE ComplexLanes<V> operator-(ComplexLanes<V> a, ComplexLanes<V> b) {
  return {a.real - b.real, a.imag - b.imag};
}
template <class V> KS_INLINE ComplexLanes<V> operator*(ComplexLanes<V> a, ComplexLanes<V> b) {
  return {NegMulAdd(a.imag, b.imag, a.real * b.real), MulAdd(a.imag, b.real, a.real * b.imag)};
}
template <class V> KS_INLINE ComplexLanes<V> MulAdd(ComplexLanes<V> a, ComplexLanes<V> b, ComplexLanes<V> c) {
  return {NegMulAdd(a.imag, b.imag, MulAdd(a.real, b.real, c.real)),
          MulAdd(a.imag, b.real, MulAdd(a.real, b.imag, c.imag))};
}
template <class V> KS_INLINE auto operator==(ComplexLanes<V> a, ComplexLanes<V> b) {
  return (a.real == b.real) & (a.imag == b.imag);
}
template <class V> KS_INLINE auto IsNaN(ComplexLanes<V> a) { return IsNaN(a.real) | IsNaN(a.imag); }
template <class Mask, class V> KS_INLINE ComplexLanes<V> Select(Mask mask, ComplexLanes<V> yes, ComplexLanes<V> no) {
  return {Select(mask, yes.real, no.real), Select(mask, yes.imag, no.imag)};
}
template <class Mask, class V> KS_INLINE ComplexLanes<V> ZeroWhere(Mask mask, ComplexLanes<V> a) {
  return {ZeroWhere(mask, a.real), ZeroWhere(mask, a.imag)};
}

template <class V> KS_INLINE V Conjugate(V a) { return a; }
template <class V> KS_INLINE ComplexLanes<V> Conjugate(ComplexLanes<V> a) { return {a.real, V(0) - a.imag}; }
// clang-format on

}  // namespace keras_scan

#endif  // CC_CORE_COMPLEX_LANES_H_
