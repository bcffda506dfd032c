// Loads and stores lanes, converting from and to the elements' type. `count` elements are moved,
// which fill the vector if kFull. Other lanes load as 0.
// Included after simd_begin.h.

#ifndef CC_CPU_LANE_MEMORY_H_
#define CC_CPU_LANE_MEMORY_H_

#include "cc/cpu/lanes.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class T>
using HighwayType =
    std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t,
                       std::conditional_t<std::is_same_v<T, BFloat16>, hwy::bfloat16_t, T>>;

// The tag of as many T as V has lanes.
template <class T, class V>
using StoredTag = hn::Rebind<HighwayType<T>, typename PartOf<V>::Tag>;

// For part of a vector, Highway's AVX2 code branches to load, and masks to store. The reverse is
// faster, by far on AMD's CPUs, which run a masked store as microcode.
template <class Tag>
inline constexpr bool kHasAvx2Masks = HWY_TARGET == HWY_AVX2 && sizeof(hn::TFromD<Tag>) >= 4;

template <bool kFull, class Tag, class T>
KS_INLINE auto LoadRaw(Tag tag, const T* from, int64_t count) {
  const auto* elements = reinterpret_cast<const HighwayType<T>*>(from);
  if constexpr (kFull) {
    return hn::LoadU(tag, elements);
  } else if constexpr (kHasAvx2Masks<Tag>) {
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, elements);
  } else {
    return hn::LoadN(tag, elements, count);
  }
}

// Stores the first lanes as two halves that may overlap.
template <class Tag>
KS_INLINE void StoreInHalves(hn::Vec<Tag> vector, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
  constexpr int64_t kHalf = hn::MaxLanes(tag) / 2;
  if constexpr (kHalf == 0) {
    if (count > 0) hn::StoreU(vector, tag, to);
  } else {
    const hn::Half<Tag> half;
    if (count == 2 * kHalf) return hn::StoreU(vector, tag, to);
    if (count <= kHalf) return StoreInHalves(hn::LowerHalf(half, vector), half, to, count);
    const hn::RebindToUnsigned<Tag> indices;
    const auto from = hn::And(hn::Iota(indices, count - kHalf), hn::Set(indices, 2 * kHalf - 1));
    const auto last = hn::TableLookupLanes(vector, hn::IndicesFromVec(tag, from));
    hn::StoreU(hn::LowerHalf(half, vector), half, to);
    hn::StoreU(hn::LowerHalf(half, last), half, to + count - kHalf);
  }
}

template <bool kFull, class Tag, class T>
KS_INLINE void StoreRaw(hn::Vec<Tag> vector, Tag tag, T* to, int64_t count) {
  auto* elements = reinterpret_cast<HighwayType<T>*>(to);
  if constexpr (kFull) {
    hn::StoreU(vector, tag, elements);
  } else if constexpr (kHasAvx2Masks<Tag>) {
    StoreInHalves(vector, tag, elements, count);
  } else {
    hn::StoreN(vector, tag, elements, count);
  }
}

template <class V, class Stored>
KS_INLINE V Widen(Stored vector) {
  using T = hn::TFromV<Stored>;
  if constexpr (std::is_same_v<T, typename V::Scalar>) {
    return vector;
  } else if constexpr (sizeof(T) != 2) {
    return hn::PromoteTo(typename V::Tag(), vector);
  } else {
    const V wide = Widen<V>(hn::PromoteTo(StoredTag<float, V>(), vector));
    if constexpr (!std::is_same_v<T, hwy::float16_t> || HWY_TARGET != HWY_SSE2) return wide;
    // Without F16C, Highway reads infinity as 2^16, and NaN as a little more.
    const V size = hn::Abs(wide.raw), special = wide * V(kHighest<float>);
    return Select(size > V(0x1p16f), special - special, Select(size == V(0x1p16f), special, wide));
  }
}

template <class T, class V>
KS_INLINE auto Narrow(V value) {
  const StoredTag<T, V> stored;
  if constexpr (std::is_same_v<T, typename V::Scalar>) {
    return value.raw;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    // AVX2 cannot convert. Beside this number, a whole one is the low bits of the sum.
    const V shift(0x1.8p52);
    return hn::Sub(hn::BitCast(stored, (value + shift).raw), hn::BitCast(stored, shift.raw));
  } else if constexpr (sizeof(T) == 2) {
    return hn::DemoteTo(stored, Narrow<float>(value));
  } else {
    return hn::DemoteTo(stored, value.raw);
  }
}

template <class V, bool kFull, class T>
KS_INLINE V LoadLanes(const T* from, int64_t count) {
  return Widen<V>(LoadRaw<kFull>(StoredTag<T, V>(), from, count));
}

template <bool kFull, class V, class T>
KS_INLINE void StoreLanes(V value, T* to, int64_t count) {
  StoreRaw<kFull>(Narrow<T>(value), StoredTag<T, V>(), to, count);
}

// Complex numbers fill two vectors, in which their parts alternate.
template <class V, class Stored>
KS_INLINE V Deinterleave(Stored low, Stored high) {
  const hn::DFromV<Stored> stored;
  return {Widen<PartOf<V>>(hn::ConcatEven(stored, high, low)),
          Widen<PartOf<V>>(hn::ConcatOdd(stored, high, low))};
}

template <class T, bool kHigh, class V>
KS_INLINE auto Interleave(V value) {
  const StoredTag<T, V> stored;
  const auto real = Narrow<T>(value.real), imag = Narrow<T>(value.imag);
  return kHigh ? hn::InterleaveWholeUpper(stored, real, imag)
               : hn::InterleaveWholeLower(stored, real, imag);
}

template <class V, bool kFull, class T>
KS_INLINE V LoadLanes(const Complex<T>* from, int64_t count) {
  const StoredTag<T, V> stored;
  const T* parts = reinterpret_cast<const T*>(from);
  const int64_t in_low = kFull ? PartOf<V>::kCount : std::min(2 * count, PartOf<V>::kCount);
  return Deinterleave<V>(LoadRaw<kFull>(stored, parts, in_low),
                         LoadRaw<kFull>(stored, parts + in_low, 2 * count - in_low));
}

template <bool kFull, class V, class T>
KS_INLINE void StoreLanes(V value, Complex<T>* to, int64_t count) {
  const StoredTag<T, V> stored;
  T* parts = reinterpret_cast<T*>(to);
  const int64_t in_low = kFull ? PartOf<V>::kCount : std::min(2 * count, PartOf<V>::kCount);
  StoreRaw<kFull>(Interleave<T, false>(value), stored, parts, in_low);
  StoreRaw<kFull>(Interleave<T, true>(value), stored, parts + in_low, 2 * count - in_low);
}

// The same for a full vector of numbers that lie `gap` apart. Gathering instructions are slower.
template <class Tag, class T>
KS_INLINE hn::Vec<Tag> LoadRawSpaced(Tag tag, const Complex<T>* from, int64_t gap) {
  constexpr int64_t kHalf = hn::MaxLanes(tag) / 4;
  if constexpr (kHalf == 0) {
    return hn::LoadU(tag, reinterpret_cast<const T*>(from));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, LoadRawSpaced(half, from + kHalf * gap, gap),
                       LoadRawSpaced(half, from, gap));
  }
}

template <class Tag, class T>
KS_INLINE void StoreRawSpaced(hn::Vec<Tag> vector, Tag tag, Complex<T>* to, int64_t gap) {
  constexpr int64_t kHalf = hn::MaxLanes(tag) / 4;
  if constexpr (kHalf == 0) {
    hn::StoreU(vector, tag, reinterpret_cast<T*>(to));
  } else {
    const hn::Half<Tag> half;
    StoreRawSpaced(hn::LowerHalf(half, vector), half, to, gap);
    StoreRawSpaced(hn::UpperHalf(half, vector), half, to + kHalf * gap, gap);
  }
}

template <class V, class T>
KS_INLINE V LoadSpaced(const Complex<T>* from, int64_t gap) {
  const StoredTag<T, V> stored;
  return Deinterleave<V>(LoadRawSpaced(stored, from, gap),
                         LoadRawSpaced(stored, from + PartOf<V>::kCount / 2 * gap, gap));
}

template <class V, class T>
KS_INLINE void StoreSpaced(V value, Complex<T>* to, int64_t gap) {
  const StoredTag<T, V> stored;
  StoreRawSpaced(Interleave<T, false>(value), stored, to, gap);
  StoreRawSpaced(Interleave<T, true>(value), stored, to + PartOf<V>::kCount / 2 * gap, gap);
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_LANE_MEMORY_H_
