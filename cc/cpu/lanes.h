// A SIMD vector with the operations that combiners are written in.
// Included after simd_begin.h.

#ifndef CC_CPU_LANES_H_
#define CC_CPU_LANES_H_

#include "cc/core/combiner.h"
#include "cc/core/complex_lanes.h"
#include "cc/core/portability.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Lanes of double that hold float32 data, so Exp and Log need fewer digits.
struct WideFloat;

template <class T>
struct LaneMask;

template <class T>
struct Lanes {
  using Scalar = std::conditional_t<std::is_same_v<T, WideFloat>, double, T>;
  using Tag = hn::ScalableTag<Scalar>;
  using Mask = LaneMask<T>;
  using Indices = hn::Vec<hn::RebindToUnsigned<Tag>>;
  static constexpr int64_t kCount = hn::MaxLanes(Tag());

  Lanes() = default;
  KS_INLINE Lanes(hn::Vec<Tag> vector) : raw(vector) {}
  KS_INLINE explicit Lanes(Scalar value) : raw(hn::Set(Tag(), value)) {}

  hn::Vec<Tag> raw;
};

template <class C, class T>
using RealLanesFor =
    Lanes<std::conditional_t<kCarriesInFloat64<C, T>, WideFloat, Widened<PartOf<T>>>>;

// The lanes that carry a scan of T.
template <class C, class T>
using LanesFor =
    std::conditional_t<kIsComplex<T>, ComplexLanes<RealLanesFor<C, T>>, RealLanesFor<C, T>>;

template <class T>
struct LaneMask {
  hn::Mask<typename Lanes<T>::Tag> raw;
};

// clang-format off
template <class T> KS_INLINE Lanes<T> operator+(Lanes<T> a, Lanes<T> b) { return hn::Add(a.raw, b.raw); }
template <class T> KS_INLINE Lanes<T> operator-(Lanes<T> a, Lanes<T> b) { return hn::Sub(a.raw, b.raw); }
template <class T> KS_INLINE Lanes<T> operator*(Lanes<T> a, Lanes<T> b) { return hn::Mul(a.raw, b.raw); }
template <class T> KS_INLINE Lanes<T> operator/(Lanes<T> a, Lanes<T> b) { return hn::Div(a.raw, b.raw); }
template <class T> KS_INLINE LaneMask<T> operator==(Lanes<T> a, Lanes<T> b) { return {hn::Eq(a.raw, b.raw)}; }
template <class T> KS_INLINE LaneMask<T> operator>(Lanes<T> a, Lanes<T> b) { return {hn::Gt(a.raw, b.raw)}; }
template <class T> KS_INLINE LaneMask<T> operator|(LaneMask<T> a, LaneMask<T> b) { return {hn::Or(a.raw, b.raw)}; }
template <class T> KS_INLINE LaneMask<T> operator&(LaneMask<T> a, LaneMask<T> b) { return {hn::And(a.raw, b.raw)}; }
// clang-format on

template <class T>
KS_INLINE Lanes<T> MulAdd(Lanes<T> a, Lanes<T> b, Lanes<T> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}

// c - a * b
template <class T>
KS_INLINE Lanes<T> NegMulAdd(Lanes<T> a, Lanes<T> b, Lanes<T> c) {
  return hn::NegMulAdd(a.raw, b.raw, c.raw);
}

template <class T>
KS_INLINE auto IsNaN(Lanes<T> a) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return LaneMask<T>{hn::IsNaN(a.raw)};
  }
}

template <class T>
KS_INLINE Lanes<T> Select(LaneMask<T> mask, Lanes<T> yes, Lanes<T> no) {
  return hn::IfThenElse(mask.raw, yes.raw, no.raw);
}

template <class T>
KS_INLINE Lanes<T> Select(bool condition, Lanes<T> yes, Lanes<T> no) {
  return condition ? yes.raw : no.raw;
}

// Only x86's instructions treat ties and NaN as these must.
template <class T>
KS_INLINE Lanes<T> Larger(Lanes<T> a, Lanes<T> b) {
  return HWY_ARCH_X86 ? hn::Max(a.raw, b.raw) : Select(a > b, a, b).raw;
}

template <class T>
KS_INLINE Lanes<T> Smaller(Lanes<T> a, Lanes<T> b) {
  return HWY_ARCH_X86 ? hn::Min(a.raw, b.raw) : Select(b > a, a, b).raw;
}

template <class T>
KS_INLINE bool Any(LaneMask<T> mask) {
  return !hn::AllFalse(typename Lanes<T>::Tag(), mask.raw);
}

// A condition that is the same in every lane.
struct Uniform {
  bool value;
  KS_INLINE operator bool() const { return value; }
};
KS_INLINE bool Any(Uniform condition) { return condition; }

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_LANES_H_
