// A buffer of any element type, allocated to the byte so that a sanitizer sees any overrun.

#ifndef TESTS_CC_ARRAY_H_
#define TESTS_CC_ARRAY_H_

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "cc/core/call.h"
#include "tests/emulator/small_float.h"

namespace keras_scan {

using Real = long double;
using Reals = std::vector<Real>;

inline int BytesOf(DataType type) {
  return VisitType(type, [](auto zero) -> int { return sizeof(zero); });
}

class Array {
 public:
  // The elements start `skew` elements after a 16-byte boundary.
  Array(DataType type, size_t size, Real filler, int skew = 0) : Array(size, type, skew) {
    VisitType(type, [&](auto element) {
      Encode(filler, element);
      std::fill_n(static_cast<decltype(element)*>(data()), size, element);
    });
  }

  Array(DataType type, const Reals& values, int skew = 0) : Array(values.size(), type, skew) {
    VisitType(type, [&](auto zero) {
      auto* elements = static_cast<decltype(zero)*>(data());
      for (size_t i = 0; i < size_; ++i) Encode(values[i], elements[i]);
    });
  }

  // The array as an operand.
  Buffer As(std::vector<int64_t> shape) {
    return {std::move(shape), {type_, BytesOf(type_)}, data()};
  }

  void* data() { return bytes_.data() + skew_ * BytesOf(type_); }

  Reals values() {
    Reals result(size_);
    VisitType(type_, [&](auto zero) {
      const auto* elements = static_cast<decltype(zero)*>(data());
      for (size_t i = 0; i < size_; ++i) result[i] = Decode(elements[i]);
    });
    return result;
  }

 private:
  Array(size_t size, DataType type, int skew)
      : type_(type), size_(size), skew_(skew), bytes_((skew + size) * BytesOf(type)) {}

  static void Encode(Real value, Float16& to) { to.bits = emulator::Half::Encode(value); }
  static void Encode(Real value, BFloat16& to) { to.bits = emulator::Brain::Encode(value); }
  template <class T>
  static void Encode(Real value, T& to) {
    to = std::clamp<Real>(value, kLowest<T>, kHighest<T>);
  }

  static Real Decode(Float16 value) { return emulator::Half::Decode(value.bits); }
  static Real Decode(BFloat16 value) { return emulator::Brain::Decode(value.bits); }
  static Real Decode(Real value) { return value; }

  DataType type_;
  size_t size_, skew_;
  std::vector<char> bytes_;
};

inline Real Dot(const Reals& a, const Reals& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), Real(0));
}

// The log of 0.
inline constexpr Real kNever = kLowest<Real>;

inline Real LogAddExp(Real a, Real b) {
  const Real high = std::max(a, b);
  return high == kNever ? high : high + std::log1p(std::exp(std::min(a, b) - high));
}

inline Reals Rounded(DataType type, const Reals& values) { return Array(type, values).values(); }

}  // namespace keras_scan

#endif  // TESTS_CC_ARRAY_H_
