// A SIMD vector with the operations that combiners are written in.
// Included after simd_begin.h.

#ifndef CC_CPU_LANES_H_
#define CC_CPU_LANES_H_

#include "cc/core/combiner.h"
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

// The lanes that carry a scan of T.
template <class C, class T>
using LanesFor =
    Lanes<std::conditional_t<std::is_same_v<Accumulator<C, T>, Widened<T>>, Widened<T>, WideFloat>>;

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

template <class T>
using HighwayType =
    std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t,
                       std::conditional_t<std::is_same_v<T, BFloat16>, hwy::bfloat16_t, T>>;

// Loads and widens `count` elements, which fill the vector if kFull. Other lanes are 0.
template <class V, bool kFull, class T>
KS_INLINE V LoadLanes(const T* from, int64_t count) {
  const hn::Rebind<HighwayType<T>, typename V::Tag> stored;
  const auto* elements = reinterpret_cast<const HighwayType<T>*>(from);
  const auto vector = kFull ? hn::LoadU(stored, elements) : hn::LoadN(stored, elements, count);
  if constexpr (std::is_same_v<T, typename V::Scalar>) {
    return vector;
  } else if constexpr (std::is_same_v<T, Float16> && HWY_TARGET == HWY_SSE2) {
    // Without F16C, Highway reads infinity as 2^16, and NaN as a little more.
    const V wide = hn::PromoteTo(typename V::Tag(), vector), size = hn::Abs(wide.raw);
    const V special = wide * V(kHighest<float>);
    return Select(size > V(0x1p16f), special - special, Select(size == V(0x1p16f), special, wide));
  } else {
    return hn::PromoteTo(typename V::Tag(), vector);
  }
}

template <bool kFull, class V, class T>
KS_INLINE void StoreLanes(V value, T* to, int64_t count) {
  const hn::Rebind<HighwayType<T>, typename V::Tag> stored;
  auto* elements = reinterpret_cast<HighwayType<T>*>(to);
  hn::Vec<decltype(stored)> vector;
  if constexpr (std::is_same_v<T, typename V::Scalar>) {
    vector = value.raw;
  } else {
    vector = hn::DemoteTo(stored, value.raw);
  }
  kFull ? hn::StoreU(vector, stored, elements) : hn::StoreN(vector, stored, elements, count);
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_LANES_H_
