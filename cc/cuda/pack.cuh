// A thread's few values, with the operations that cc/core's combiners are written in.

#ifndef CC_CUDA_PACK_CUH_
#define CC_CUDA_PACK_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cc/core/portability.h"
#include "cc/core/types.h"
#include "cc/cuda/tuning.h"

namespace keras_scan::cuda {

template <class T, int kLanes>
struct Pack {
  using Scalar = T;
  static constexpr int kCount = kLanes;

  Pack() = default;
  KS_INLINE explicit Pack(T value) { KS_UNROLL for (int i = 0; i < kLanes; ++i) lane[i] = value; }

  T lane[kLanes];
};

// A bit for each lane.
struct LaneMask {
  uint32_t bits;

  KS_INLINE bool operator[](int lane) const { return bits >> lane & 1; }
  KS_INLINE LaneMask Without(LaneMask other) const { return {bits & ~other.bits}; }
};

KS_INLINE LaneMask operator|(LaneMask a, LaneMask b) { return {a.bits | b.bits}; }
KS_INLINE LaneMask operator&(LaneMask a, LaneMask b) { return {a.bits & b.bits}; }
KS_INLINE bool Any(LaneMask mask) { return mask.bits != 0; }

// Integers compute as unsigned, so that overflow wraps.
template <class T>
KS_INLINE auto Wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

// Defines a function of packs by the value of its lane i.
#define KS_LANEWISE(Result, signature, value)                       \
  template <class T, int N>                                         \
  KS_INLINE Result signature {                                      \
    Result result;                                                  \
    KS_UNROLL for (int i = 0; i < N; ++i) result.lane[i] = (value); \
    return result;                                                  \
  }
#define KS_PACK Pack<T, N>
#define KS_TRUTHS Pack<bool, N>

// clang-format off
KS_LANEWISE(KS_PACK, operator+(KS_PACK a, KS_PACK b), Wrapping(a.lane[i]) + Wrapping(b.lane[i]))
KS_LANEWISE(KS_PACK, operator*(KS_PACK a, KS_PACK b), Wrapping(a.lane[i]) * Wrapping(b.lane[i]))
KS_LANEWISE(KS_PACK, operator-(KS_PACK a, KS_PACK b), a.lane[i] - b.lane[i])
KS_LANEWISE(KS_PACK, operator/(KS_PACK a, KS_PACK b), a.lane[i] / b.lane[i])
KS_LANEWISE(KS_PACK, MulAdd(KS_PACK a, KS_PACK b, KS_PACK c), std::fma(a.lane[i], b.lane[i], c.lane[i]))
KS_LANEWISE(KS_PACK, Larger(KS_PACK a, KS_PACK b), a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i])
KS_LANEWISE(KS_PACK, Smaller(KS_PACK a, KS_PACK b), a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i])
KS_LANEWISE(KS_PACK, Exp(KS_PACK a), std::exp(a.lane[i]))
KS_LANEWISE(KS_PACK, Log(KS_PACK a), std::log(a.lane[i]))
KS_LANEWISE(KS_PACK, Select(KS_TRUTHS mask, KS_PACK a, KS_PACK b), mask.lane[i] ? a.lane[i] : b.lane[i])
KS_LANEWISE(KS_PACK, Select(LaneMask mask, KS_PACK a, KS_PACK b), mask[i] ? a.lane[i] : b.lane[i])
KS_LANEWISE(KS_TRUTHS, operator==(KS_PACK a, KS_PACK b), a.lane[i] == b.lane[i])
KS_LANEWISE(KS_TRUTHS, operator>(KS_PACK a, KS_PACK b), a.lane[i] > b.lane[i])
KS_LANEWISE(KS_TRUTHS, operator|(KS_PACK a, KS_PACK b), a.lane[i] | b.lane[i])
KS_LANEWISE(KS_TRUTHS, IsNaN(KS_PACK a), !(a.lane[i] >= a.lane[i]))
// clang-format on

#undef KS_TRUTHS
#undef KS_PACK
#undef KS_LANEWISE

template <class To, class From>
KS_INLINE To Convert(From value) {
  if constexpr (std::is_same_v<From, Float16>) {
    return __half2float(__ushort_as_half(value.bits));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return __bfloat162float(__ushort_as_bfloat16(value.bits));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {__half_as_ushort(__float2half_rn(value))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
  } else {
    return static_cast<To>(value);
  }
}

// Whether every lane is wanted, and the elements can move as 128-bit words.
template <int kLanes, class T>
KS_INLINE bool MovesWhole(const T* address, LaneMask mask) {
  return kLanes * sizeof(T) % kPackBytes == 0 && mask.bits == (1u << kLanes) - 1 &&
         reinterpret_cast<uintptr_t>(address) % kPackBytes == 0;
}

// Loads and widens the lanes in `mask`. The others are 0, and their memory is not touched.
template <class V, class T>
KS_INLINE V LoadPack(const T* from, LaneMask mask) {
  T stored[V::kCount] = {};
  if (MovesWhole<V::kCount>(from, mask)) {
    KS_UNROLL for (int i = 0; i < int{sizeof(stored) / kPackBytes}; ++i) {
      const uint4 word = reinterpret_cast<const uint4*>(from)[i];
      memcpy(stored + i * kPackBytes / sizeof(T), &word, kPackBytes);
    }
  } else {
    KS_UNROLL for (int i = 0; i < V::kCount; ++i) {
      if (mask[i]) stored[i] = from[i];
    }
  }
  V pack;
  KS_UNROLL for (int i = 0; i < V::kCount; ++i) {
    pack.lane[i] = Convert<typename V::Scalar>(stored[i]);
  }
  return pack;
}

template <class V, class T>
KS_INLINE void StorePack(V pack, T* to, LaneMask mask) {
  T stored[V::kCount];
  KS_UNROLL for (int i = 0; i < V::kCount; ++i) stored[i] = Convert<T>(pack.lane[i]);
  if (MovesWhole<V::kCount>(to, mask)) {
    KS_UNROLL for (int i = 0; i < int{sizeof(stored) / kPackBytes}; ++i) {
      uint4 word;
      memcpy(&word, stored + i * kPackBytes / sizeof(T), kPackBytes);
      reinterpret_cast<uint4*>(to)[i] = word;
    }
  } else {
    KS_UNROLL for (int i = 0; i < V::kCount; ++i) {
      if (mask[i]) to[i] = stored[i];
    }
  }
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_PACK_CUH_
