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

  // A flag is all of a lane's bits, or none.
  static KS_INLINE Lanes Flag() { return hn::Not(hn::Zero(Tag())); }

  hn::Vec<Tag> raw;
};

template <class C, class T>
using RealLanesFor =
    Lanes<std::conditional_t<kCarriesInFloat64<C, T>, WideFloat, Widened<PartOf<T>>>>;

// The lanes that carry a scan of T.
template <class C, class T>
using LanesFor =
    std::conditional_t<kIsComplex<T>, ComplexLanes<RealLanesFor<C, T>>, RealLanesFor<C, T>>;

// Before AVX-512, a mask is a vector, and logic on it is cheaper than a selection.
inline constexpr bool kMasksAreVectors = HWY_TARGET > HWY_AVX3;

template <class T>
struct LaneMask {
  static KS_INLINE LaneMask Uniform(bool holds) {
    const typename Lanes<T>::Tag tag;
    if (!kMasksAreVectors) return {hn::FirstN(tag, holds * Lanes<T>::kCount)};
    const hn::RebindToSigned<decltype(tag)> bits;
    static constexpr hn::TFromD<decltype(bits)> kWords[] = {0, -1};
    return {hn::MaskFromVec(hn::BitCast(tag, hn::Set(bits, kWords[holds])))};
  }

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

// The same as Select. With a constant `no`, it is one to three simple instructions.
template <class T>
KS_INLINE Lanes<T> SelectByLogic(LaneMask<T> mask, Lanes<T> yes, Lanes<T> no) {
  if (!kMasksAreVectors) return Select(mask, yes, no);
  const typename Lanes<T>::Tag tag;
  const hn::RebindToUnsigned<decltype(tag)> bits;
  const auto where = hn::BitCast(bits, hn::VecFromMask(tag, mask.raw));
  return hn::BitCast(tag, hn::Or(hn::And(where, hn::BitCast(bits, yes.raw)),
                                 hn::And(hn::Not(where), hn::BitCast(bits, no.raw))));
}

template <class T>
KS_INLINE Lanes<T> ZeroWhere(LaneMask<T> mask, Lanes<T> value) {
  return SelectByLogic(mask, Lanes<T>(0), value);
}

template <class T>
KS_INLINE Lanes<T> ZeroUnless(LaneMask<T> mask, Lanes<T> value) {
  return SelectByLogic(mask, value, Lanes<T>(0));
}

template <class T>
KS_INLINE Lanes<T> ZeroWhere(bool condition, Lanes<T> value) {
  return condition ? Lanes<T>(0).raw : value.raw;
}

template <class T>
KS_INLINE Lanes<T> Select(bool condition, Lanes<T> yes, Lanes<T> no) {
  return condition ? yes.raw : no.raw;
}

template <class T>
KS_INLINE Lanes<T> EitherFlag(Lanes<T> a, Lanes<T> b) {
  return hn::Or(a.raw, b.raw);
}

template <class T>
KS_INLINE Lanes<T> ZeroWhereFlagged(Lanes<T> flag, Lanes<T> value) {
  return hn::AndNot(flag.raw, value.raw);
}

// NaN where `source` is, and otherwise `value`.
template <class T>
KS_INLINE Lanes<T> WithNaNsOf(Lanes<T> source, Lanes<T> value) {
  if constexpr (std::is_integral_v<T> || !kMasksAreVectors) {
    return Select(IsNaN(source), source, value);
  } else {
    return hn::Or(value.raw, hn::VecFromMask(typename Lanes<T>::Tag(), IsNaN(source).raw));
  }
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
KS_INLINE T SumOfLanes(Lanes<T> lanes) {
  return hn::ReduceSum(typename Lanes<T>::Tag(), lanes.raw);
}

template <class T>
KS_INLINE bool Any(LaneMask<T> mask) {
  return !hn::AllFalse(typename Lanes<T>::Tag(), mask.raw);
}

template <class T>
KS_INLINE bool All(LaneMask<T> mask) {
  return hn::AllTrue(typename Lanes<T>::Tag(), mask.raw);
}

// Moves lanes: each takes the one that its index names, modulo their number.
template <class V>
class Permutation {
  using Tag = typename V::Tag;
  // AVX2 moves only 32 bits at a time, and Highway would convert the indices at every use.
  static constexpr bool kInHalves = HWY_TARGET == HWY_AVX2 && sizeof(typename V::Scalar) == 8;
  using Moved = std::conditional_t<kInHalves, hn::Repartition<uint32_t, Tag>, Tag>;

 public:
  Permutation() = default;
  KS_INLINE explicit Permutation(typename V::Indices from) {
    const hn::DFromV<decltype(from)> tag;
    from = hn::And(from, hn::Set(tag, V::kCount - 1));
    if constexpr (kInHalves) {
      const auto low = hn::Add(from, from), high = hn::Add(low, hn::Set(tag, 1));
      from = hn::Or(low, hn::ShiftLeft<32>(high));
    }
    table_ = hn::IndicesFromVec(Moved(), hn::BitCast(hn::RebindToUnsigned<Moved>(), from));
  }

  KS_INLINE V operator()(V lanes) const {
    return hn::BitCast(Tag(), hn::TableLookupLanes(hn::BitCast(Moved(), lanes.raw), table_));
  }

 private:
  decltype(hn::IndicesFromVec(Moved(), hn::Zero(hn::RebindToUnsigned<Moved>()))) table_;
};

// A condition that is the same in every lane.
struct Uniform {
  bool value;
  KS_INLINE operator bool() const { return value; }
};
KS_INLINE bool Any(Uniform condition) { return condition; }

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_LANES_H_
