// Each op's arithmetic: how it loads a vector of steps, joins two, and stores the running result.

#ifndef BENCHMARKS_BARE_OPS_H_
#define BENCHMARKS_BARE_OPS_H_

#include <cmath>

#include "benchmarks/bare/vectors.h"

namespace bare {

struct Arrays {
  const float* in[3];
  float* out[2];
};

template <class Vector, int kInputCount>
struct Op : Arrays {
  using V = Vector;
  using S = Steps<V>;
  static constexpr int kInputs = kInputCount, kOutputs = 1;
  static constexpr bool kIsBackwards = false, kReorders = false, kIsIdempotent = false;

  static S Identity() { return {V{} + 1, V{}}; }
  V In(int array, int64_t i) const { return Load<V>(in[array] + i); }
  S Read(int64_t i, int /*inner*/) const { return {V{}, In(0, i)}; }
  // `ends` has the lanes of a row's last step to be walked.
  void Write(int64_t i, int /*inner*/, V running, Bits<V> /*ends*/) const {
    Store(running, out[0] + i);
  }
};

struct Sum : Op<Doubles, 1> {
  static constexpr bool kReorders = true;
  static S Join(S earlier, S later) { return {V{}, earlier.value + later.value}; }
};

struct Product : Op<Doubles, 1> {
  static S Identity() { return {V{}, V{} + 1}; }
  static S Join(S earlier, S later) { return {V{}, earlier.value * later.value}; }
};

template <class V>
struct Max : Op<V, 1> {
  static constexpr bool kReorders = true, kIsIdempotent = true;
  static Steps<V> Identity() { return {V{}, V{} - INFINITY}; }
  static Steps<V> Join(Steps<V> earlier, Steps<V> later) {
    const V a = earlier.value, b = later.value;
    return {V{}, V(Bits<V>(a > b ? a : b) | (a != a))};
  }
};

// Reads a and b.
struct Recurrence : Op<Doubles, 2> {
  S Read(int64_t i, int) const { return {In(0, i), In(1, i)}; }
  static S Join(S earlier, S later) {
    return {later.gate * earlier.gate, later.gate * earlier.value + later.value};
  }
};

// Reads dy.
struct SumGradient : Sum {
  static constexpr bool kIsBackwards = true;
};

// The other gradients read dy, x and y.
struct ProductGradient : Recurrence {
  static constexpr int kInputs = 3;
  static constexpr bool kIsBackwards = true;
  S Read(int64_t i, int inner) const { return {In(1, i + inner), In(0, i)}; }
  void Write(int64_t i, int inner, V adjoint, Bits<V> ends) const {
    Store(adjoint * (ends ? V{} + 1 : In(2, i - inner)), out[0] + i);
  }
};

struct RecurrenceGradient : ProductGradient {
  static constexpr int kOutputs = 2;
  void Write(int64_t i, int inner, V adjoint, Bits<V> ends) const {
    Store(V(~ends & Bits<V>(adjoint * In(2, i - inner))), out[0] + i);
    Store(adjoint, out[1] + i);
  }
};

// Its gate has all bits set where the sum starts again.
struct MaxGradient : Op<Doubles, 3> {
  static constexpr bool kIsBackwards = true;
  static S Identity() { return {V{}, V{}}; }
  Bits<V> Wins(int64_t i) const { return (In(1, i) == In(2, i)) | (In(1, i) != In(1, i)); }
  S Read(int64_t i, int inner) const { return {V(Wins(i + inner)), In(0, i)}; }
  static S Join(S earlier, S later) {
    return {V(Bits<V>(earlier.gate) | Bits<V>(later.gate)),
            V(~Bits<V>(later.gate) & Bits<V>(earlier.value)) + later.value};
  }
  void Write(int64_t i, int, V adjoint, Bits<V>) const {
    Store(V(Wins(i) & Bits<V>(adjoint)), out[0] + i);
  }
};

// The greatest exponent as its gate, and the sum of exponentials under that as its value.
struct LogSumExp : Op<Doubles, 1> {
  static constexpr double kRounder = 0x1.8p52;

  static S Identity() { return {V{} - INFINITY, V{}}; }
  static S Join(S earlier, S later) {
    const V lead = Max<V>::Join({V{}, earlier.gate}, {V{}, later.gate}).value;
    return {lead, ExpOfGap(earlier.gate, lead) * earlier.value +
                      ExpOfGap(later.gate, lead) * later.value};
  }

  // The polynomials are those of cc/cpu/lane_math.h.
  static V ExpOfGap(V low, V high) {
    const V x = V(Bits<V>(low - high) & (low != high));
    const V shifted = x * M_LOG2E + (kRounder + 1023);
    const V r = x - (shifted - (kRounder + 1023)) * M_LN2;
    V sum = V{} + 1.3814613093e-3;
    for (double term : {8.3687098318e-3, 4.1668387365e-2, 0.16666520690, 0.49999993452, 1., 1.}) {
      sum = sum * r + term;
    }
    return V(Bits<V>(sum * V(Bits<V>(shifted) << 52)) & ~(x < -708));
  }

  static V Log(V x) {
    using Unsigned [[gnu::vector_size(sizeof(V))]] = uint64_t;
    const Unsigned exponent = (Unsigned(x) - Unsigned(V{} + M_SQRT1_2)) >> 52;
    const V m = V(Unsigned(x) - (exponent << 52)), z = (m - 1) / (m + 1), square = z * z;
    const V sum = ((0.29871727914 * square + 0.39977541569) * square + 0.66666776382) * square + 2;
    return (V(exponent + Unsigned(V{} + kRounder)) - kRounder) * M_LN2 + z * sum;
  }
};

}  // namespace bare

#endif  // BENCHMARKS_BARE_OPS_H_
