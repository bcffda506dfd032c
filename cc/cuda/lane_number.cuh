// A thread's one value, with the operations that combiners are written in.

#ifndef CC_CUDA_LANE_NUMBER_CUH_
#define CC_CUDA_LANE_NUMBER_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <type_traits>

#include "cc/core/complex_lanes.h"
#include "cc/core/portability.h"
#include "cc/core/types.h"

namespace keras_scan::cuda {

struct Truth {
  bool value;

  friend KS_INLINE Truth operator|(Truth a, Truth b) { return {a.value || b.value}; }
  friend KS_INLINE Truth operator&(Truth a, Truth b) { return {a.value && b.value}; }
  friend KS_INLINE bool Any(Truth a) { return a.value; }
};

// Integers compute as unsigned, so that overflow wraps.
template <class T>
KS_INLINE auto Wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <class T>
struct Number {
  using Scalar = T;
  using V = Number;

  Number() = default;
  KS_INLINE explicit Number(T value) : value(value) {}

  // Any number above 0 is a flag.
  static KS_INLINE V Flag() { return V(1); }

  // clang-format off
  friend KS_INLINE V operator+(V a, V b) { return V(Wrapping(a.value) + Wrapping(b.value)); }
  friend KS_INLINE V operator*(V a, V b) { return V(Wrapping(a.value) * Wrapping(b.value)); }
  friend KS_INLINE V operator-(V a, V b) { return V(a.value - b.value); }
  friend KS_INLINE V operator/(V a, V b) { return V(a.value / b.value); }
  friend KS_INLINE V MulAdd(V a, V b, V c) { return V(std::fma(a.value, b.value, c.value)); }
  friend KS_INLINE V NegMulAdd(V a, V b, V c) { return V(std::fma(-a.value, b.value, c.value)); }
  friend KS_INLINE V Larger(V a, V b) { return a.value > b.value ? a : b; }
  friend KS_INLINE V Smaller(V a, V b) { return a.value < b.value ? a : b; }
  friend KS_INLINE V WithNaNsOf(V source, V a) { return Select(IsNaN(source), source, a); }
  friend KS_INLINE V Exp(V a) { return V(std::exp(a.value)); }
  friend KS_INLINE V Exp2(V a) { return V(std::exp2(a.value)); }
  friend KS_INLINE V Log(V a) { return V(std::log(a.value)); }
  friend KS_INLINE V Tanh(V a) { return V(std::tanh(a.value)); }
  friend KS_INLINE V Sigmoid(V a) { return V(1 / (1 + std::exp(-a.value))); }
  friend KS_INLINE V Select(Truth holds, V a, V b) { return V(holds.value ? a.value : b.value); }
  friend KS_INLINE V ZeroWhere(Truth holds, V a) { return Select(holds, V(0), a); }
  friend KS_INLINE V ZeroUnless(Truth holds, V a) { return Select(holds, a, V(0)); }
  friend KS_INLINE V EitherFlag(V a, V b) { return a + b; }
  friend KS_INLINE V ZeroWhereFlagged(V flag, V a) { return ZeroUnless(flag == V(0), a); }
  friend KS_INLINE Truth operator==(V a, V b) { return {a.value == b.value}; }
  friend KS_INLINE Truth operator>(V a, V b) { return {a.value > b.value}; }
  friend KS_INLINE Truth IsNaN(V a) { return {!(a.value >= a.value)}; }
  // clang-format on

  T value;
};

// What a thread computes a T with.
template <class T>
using NumberFor = std::conditional_t<kIsComplex<T>, ComplexLanes<Number<PartOf<T>>>, Number<T>>;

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

template <class V, class T>
KS_INLINE V NumberOf(T element) {
  if constexpr (kIsComplex<T>) {
    return {PartOf<V>(element.real), PartOf<V>(element.imag)};
  } else {
    return V(Convert<typename V::Scalar>(element));
  }
}

template <class T, class V>
KS_INLINE T ElementOf(V number) {
  if constexpr (kIsComplex<T>) {
    return {Convert<PartOf<T>>(number.real.value), Convert<PartOf<T>>(number.imag.value)};
  } else {
    return Convert<T>(number.value);
  }
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LANE_NUMBER_CUH_
