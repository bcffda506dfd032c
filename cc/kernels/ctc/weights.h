// The weight of a set of paths. `+` joins two sets, and `*` takes one a step further.
//
// In memory a weight is its kParts numbers, which lie `stride` apart, the exponent first. An
// exponent of -inf means that there is no path. Beside what cc/core/team.h lists, a team gives:
//
//   Round(x)        the nearest whole number
//   PowerOfTwo(k)   for a whole k <= 0. It is 0 if k is very low, or NaN
//   ExpNearZero(x)  for x within ln(2) / 2 of 0
//   Split(x, k)     for x > 0, gives the f in [1, 2) and sets k so that x = f 2^k

#ifndef CC_KERNELS_CTC_WEIGHTS_H_
#define CC_KERNELS_CTC_WEIGHTS_H_

#include <cmath>
#include <cstdint>

#include "cc/core/portability.h"

namespace keras_scan::ctc {

// Their total probability, as fraction * 2^exponent. That has the range of a log, but it keeps all
// its digits however small it gets, and a sum needs no exp or log.
template <class Team>
struct Total {
  using V = typename Team::V;
  static constexpr int kParts = 2;
  static constexpr double kLogOfBase = 0.693147180559945309417;

  static KS_IN_KERNEL Total OfLog(V log) {
    // ln 2 in two parts. The first is so short that its product with an exponent is exact.
    constexpr double kHigh = 0.693359375, kLow = -2.1219444005469058277e-4;
    const V exponent = Team::Round(log * V(1 / kLogOfBase));
    const V rest = NegMulAdd(exponent, V(kLow), NegMulAdd(exponent, V(kHigh), log));
    // If the log is -inf or huge, the rest is NaN or noise.
    return {exponent, Team::ExpNearZero(Smaller(Larger(rest, V(-0.5)), V(0.5)))};
  }

  template <class Entries, class T>
  static KS_IN_KERNEL Total Get(Entries at, const T* line, int64_t stride) {
    return {at.Get(line), at.Get(line + stride)};
  }
  template <class Entries, class T>
  KS_IN_KERNEL void Set(Entries at, T* line, int64_t stride) const {
    at.Set(line, exponent), at.Set(line + stride, fraction);
  }

  // As a plain number, in units of a power that is no lower than its own.
  KS_IN_KERNEL V InUnitsOf(V power) const { return fraction * Team::PowerOfTwo(exponent - power); }

  // A fraction would otherwise leave the type's range after some steps.
  KS_IN_KERNEL Total Normalized() const {
    V power;
    const V within_range = Team::Split(fraction, power);
    return {exponent + power, within_range};
  }

  KS_IN_KERNEL Total operator+(Total other) const {
    const V power = Larger(exponent, other.exponent);
    return {power, InUnitsOf(power) + other.InUnitsOf(power)};
  }
  KS_IN_KERNEL Total operator*(Total other) const {
    return {exponent + other.exponent, fraction * other.fraction};
  }
  template <class Mask>
  KS_IN_KERNEL Total IfElse(Mask holds, Total other) const {
    return {Select(holds, exponent, other.exponent), Select(holds, fraction, other.fraction)};
  }

  // If all the team's lanes are alike.
  KS_IN_KERNEL double Log() const {
    return kLogOfBase * Team::Max(exponent) + std::log(static_cast<double>(Team::Max(fraction)));
  }

  V exponent, fraction;
};

// The log of the best one's probability.
template <class Team>
struct Best {
  using V = typename Team::V;
  static constexpr int kParts = 1;
  static constexpr double kLogOfBase = 1;

  static KS_IN_KERNEL Best OfLog(V log) { return {log}; }

  template <class Entries, class T>
  static KS_IN_KERNEL Best Get(Entries at, const T* line, int64_t /*stride*/) {
    return {at.Get(line)};
  }
  template <class Entries, class T>
  KS_IN_KERNEL void Set(Entries at, T* line, int64_t /*stride*/) const {
    at.Set(line, exponent);
  }

  KS_IN_KERNEL Best Normalized() const { return *this; }
  KS_IN_KERNEL Best operator+(Best other) const { return {Larger(exponent, other.exponent)}; }
  KS_IN_KERNEL Best operator*(Best other) const { return {exponent + other.exponent}; }
  template <class Mask>
  KS_IN_KERNEL Best IfElse(Mask holds, Best other) const {
    return {Select(holds, exponent, other.exponent)};
  }
  KS_IN_KERNEL double Log() const { return Team::Max(exponent); }

  V exponent;
};

}  // namespace keras_scan::ctc

#endif  // CC_KERNELS_CTC_WEIGHTS_H_
