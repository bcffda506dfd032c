// Functions on the ranges that kernels need, which takes fewer terms than Highway's do.
// Included after simd_begin.h.

#ifndef CC_CPU_LANE_MATH_H_
#define CC_CPU_LANE_MATH_H_

#include "cc/cpu/lanes.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Lane, class T = typename Lanes<Lane>::Scalar>
struct FloatFormat {
  using Bits = hwy::MakeUnsigned<T>;
  static constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  // Adding this to a small number leaves it, rounded to an integer, in the sum's low bits.
  static constexpr T kRounder = T(Bits{3} << (kMantissaBits - 1));
  static constexpr double kLn2 = 0.693147180559945309417;
  // ln 2 in two parts. The first is so short that its product with any exponent is exact.
  static constexpr T kLn2High = 0.693359375, kLn2Low = -2.1219444005469058277e-4;
  // Enough terms of each series for the type's precision.
  static constexpr int kExpTerms = std::is_same_v<T, double> ? 14 : 8;
  static constexpr int kLogTerms = std::is_same_v<T, double> ? 10 : 5;
};

constexpr double InverseFactorial(int n) { return n == 0 ? 1 : InverseFactorial(n - 1) / n; }
constexpr double OfExp2(int n) {
  return n == 0 ? 1 : OfExp2(n - 1) * FloatFormat<double>::kLn2 / n;
}
constexpr double InverseOdd(int n) { return 1.0 / (2 * n + 1); }

// The sum of kCoefficient(n) x^n for n below kTerms, by halves (Estrin), as Horner's chain is slow.
// In the recursion, of every kStride-th coefficient from kFrom, with x raised to that stride.
template <double (*kCoefficient)(int), int kTerms, int kFrom = 0, int kStride = 1, class T>
KS_INLINE Lanes<T> Series(Lanes<T> x) {
  constexpr typename Lanes<T>::Scalar kLeading = kCoefficient(kFrom);
  if constexpr (kFrom + kStride >= kTerms) {
    return Lanes<T>(kLeading);
  } else {
    return MulAdd(Series<kCoefficient, kTerms, kFrom + kStride, 2 * kStride>(x * x), x,
                  Series<kCoefficient, kTerms, kFrom, 2 * kStride>(x * x));
  }
}

// Minimax fits for float32 data in float64 lanes, from the highest power. Horner's rule has the
// fewest instructions, and the scans that use these overlap its chains by working in stages.
// exp(r) for |r| <= ln(2) / 2, within 4e-9, and 2 atanh(z) / z in z^2 for |z| < 0.172, within 1e-9.
inline constexpr double kExpFit[] = {
    1.3814613093e-3, 8.3687098318e-3, 4.1668387365e-2, 0.16666520690, 0.49999993452, 1, 1};
inline constexpr double kLogFit[] = {0.29871727914, 0.39977541569, 0.66666776382, 2};

template <class T, int kTerms>
KS_INLINE Lanes<T> Horner(const double (&coefficients)[kTerms], Lanes<T> x) {
  Lanes<T> sum(coefficients[0]);
  KS_UNROLL for (int n = 1; n < kTerms; ++n) sum = MulAdd(sum, x, Lanes<T>(coefficients[n]));
  return sum;
}

// With x = k ln 2 + r, exp(x) is 2^k exp(r).
template <class T>
struct Reduced {
  Lanes<T> power, r;
};

// For an x whose exponential is a normal number.
template <class T>
KS_INLINE Reduced<T> Reduce(Lanes<T> x) {
  using V = Lanes<T>;
  using F = FloatFormat<T>;
  const hn::RebindToUnsigned<typename V::Tag> bits;
  const V shifted = MulAdd(x, V(1 / F::kLn2), V(F::kRounder + F::kBias));
  const V k = shifted - V(F::kRounder + F::kBias);
  const V r = std::is_same_v<T, WideFloat>
                  ? MulAdd(k, V(-F::kLn2), x)
                  : MulAdd(k, V(-F::kLn2Low), MulAdd(k, V(-F::kLn2High), x));
  const V power = hn::BitCast(typename V::Tag(),
                              hn::ShiftLeft<F::kMantissaBits>(hn::BitCast(bits, shifted.raw)));
  return {power, r};
}

// For x <= 0 or NaN. Subnormal results become 0.
template <class T>
KS_INLINE Lanes<T> Exp(Lanes<T> x) {
  using V = Lanes<T>;
  using F = FloatFormat<T>;
  auto [power, r] = Reduce(x);
  const auto underflows = V((1 - F::kBias) * F::kLn2) > x;
  const V rest =
      std::is_same_v<T, WideFloat> ? Horner(kExpFit, r) : Series<InverseFactorial, F::kExpTerms>(r);
  return ZeroWhere(underflows, power * rest);
}

// 2^x for any x, for loops that do little else. With x = k + r, it is 2^k 2^r. The least and the
// greatest k have the bits of 0 and of infinity, so the range ends half a power early.
template <class T>
KS_INLINE Lanes<T> Exp2(Lanes<T> x) {
  using V = Lanes<T>;
  using F = FloatFormat<T>;
  const hn::RebindToUnsigned<typename V::Tag> bits;
  x = Smaller(V(F::kBias + 1), Larger(V(-F::kBias), x));
  const V shifted = x + V(F::kRounder + F::kBias), r = x - (shifted - V(F::kRounder + F::kBias));
  const V power = hn::BitCast(typename V::Tag(),
                              hn::ShiftLeft<F::kMantissaBits>(hn::BitCast(bits, shifted.raw)));
  return power * Series<OfExp2, F::kExpTerms - 1>(r);
}

template <class T>
KS_INLINE Lanes<T> Sigmoid(Lanes<T> x) {
  using V = Lanes<T>;
  const V small = Exp(V(hn::Neg(hn::Abs(x.raw))));
  return Select(x > V(0), V(1), small) / (V(1) + small);
}

// With m = exp(-2 |x|) - 1, its size is -m / (m + 2). The series for m leaves out its 1, so a small
// x keeps all its digits.
template <class T>
KS_INLINE Lanes<T> Tanh(Lanes<T> x) {
  using V = Lanes<T>;
  const V saturated(-40);
  auto [power, r] = Reduce(Larger(saturated, V(-2) * V(hn::Abs(x.raw))));
  const V series = Series<InverseFactorial, FloatFormat<T>::kExpTerms, 1>(r);
  const V m = MulAdd(power * r, series, power - V(1));
  return hn::CopySign((m / (m + V(2))).raw, x.raw);
}

// For finite x >= 1. With x = 2^k m and m near 1, it is k ln 2 + 2 atanh((m - 1) / (m + 1)).
template <class T>
KS_INLINE Lanes<T> Log(Lanes<T> x) {
  using V = Lanes<T>;
  using F = FloatFormat<T>;
  const typename V::Tag tag;
  const hn::RebindToUnsigned<typename V::Tag> bits;
  const auto x_bits = hn::BitCast(bits, x.raw);
  const auto root_half = hn::BitCast(bits, V(0.70710678118654752440).raw);
  const auto exponent = hn::ShiftRight<F::kMantissaBits>(hn::Sub(x_bits, root_half));
  const V m = hn::BitCast(tag, hn::Sub(x_bits, hn::ShiftLeft<F::kMantissaBits>(exponent)));
  const V shifted = hn::BitCast(tag, hn::Add(exponent, hn::BitCast(bits, V(F::kRounder).raw)));
  const V z = (m - V(1)) / (m + V(1));
  const V rest = std::is_same_v<T, WideFloat> ? z * Horner(kLogFit, z * z)
                                              : (z + z) * Series<InverseOdd, F::kLogTerms>(z * z);
  return MulAdd(shifted - V(F::kRounder), V(F::kLn2), rest);
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_LANE_MATH_H_
