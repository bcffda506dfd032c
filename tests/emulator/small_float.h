// 16-bit floats from their definition, for the emulator and the references.

#ifndef TESTS_EMULATOR_SMALL_FLOAT_H_
#define TESTS_EMULATOR_SMALL_FLOAT_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace emulator {

template <int kMantissaBits>
struct SmallFloat {
  static constexpr int kOne = 1 << kMantissaBits;
  static constexpr int kInfinity = 0x7fff / kOne * kOne;
  static constexpr int kMinExponent = 2 - (1 << (14 - kMantissaBits));

  static float Decode(uint16_t bits) {
    const int magnitude = bits & 0x7fff, biased = std::max(magnitude / kOne - 1, 0);
    float value =
        std::ldexp(float(magnitude - biased * kOne), biased + kMinExponent - kMantissaBits);
    if (magnitude >= kInfinity) value = magnitude == kInfinity ? INFINITY : NAN;
    return bits & 0x8000 ? -value : value;
  }

  // Rounds to nearest, ties to even.
  static uint16_t Encode(double value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7fff : kInfinity);
    const int exponent = std::max(std::ilogb(value), kMinExponent);
    const int units = std::nearbyint(std::ldexp(std::abs(value), kMantissaBits - exponent));
    return sign | std::min((exponent - kMinExponent) * kOne + units, kInfinity);
  }
};

using Half = SmallFloat<10>;
using Brain = SmallFloat<7>;

}  // namespace emulator

#endif  // TESTS_EMULATOR_SMALL_FLOAT_H_
