#include "cc/trial/host_array.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <type_traits>
#include <utility>

#include "hwy/base.h"

namespace keras_scan::trial {
namespace {

// Highway's 16-bit floats can be converted.
template <class T>
using Convertible =
    std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t,
                       std::conditional_t<std::is_same_v<T, BFloat16>, hwy::bfloat16_t, T>>;

template <class T>
auto Widen(T number) {
  return hwy::ConvertScalarTo<std::conditional_t<std::is_integral_v<T>, int64_t, double>>(number);
}

std::string Text(int64_t number) { return std::to_string(number); }
std::string Text(double number) {
  char text[32];
  std::snprintf(text, sizeof(text), "%.12g", number);
  return text;
}

}  // namespace

HostArray::HostArray(Shape shape, Element element)
    : shape_(std::move(shape)), element_(element), bytes_(Buffer{shape_, element}.bytes(), 0x55) {}

// Calls `visit` with a zero of the numbers' type.
template <class Visitor>
auto HostArray::VisitNumbers(Visitor visit) const {
  if (element_.type == DataType::kOther) return visit(int8_t{});
  return VisitType(element_.type, [&](auto zero) { return visit(Convertible<decltype(zero)>{}); });
}

void HostArray::Fill(const std::function<double(int64_t)>& value_of) {
  VisitNumbers([&](auto zero) {
    using T = decltype(zero);
    T* const numbers = reinterpret_cast<T*>(bytes_.data());
    for (size_t i = 0; i < bytes_.size() / sizeof(T); ++i) {
      numbers[i] = hwy::ConvertScalarTo<T>(value_of(i));
    }
  });
}

Error HostArray::DifferenceFrom(const HostArray& expected, double tolerance) const {
  return VisitNumbers([&](auto zero) -> Error {
    using T = decltype(zero);
    const T* const actual = reinterpret_cast<const T*>(bytes_.data());
    const T* const wanted = reinterpret_cast<const T*>(expected.bytes_.data());
    const size_t count = bytes_.size() / sizeof(T);
    double largest = 0;
    for (size_t i = 0; i < count; ++i) {
      const double size = std::abs(static_cast<double>(Widen(wanted[i])));
      if (std::isfinite(size)) largest = std::max(largest, size);
    }
    for (size_t i = 0; i < count; ++i) {
      const auto a = Widen(actual[i]), b = Widen(wanted[i]);
      if (a == b) continue;
      if constexpr (!std::is_integral_v<T>) {
        if (std::abs(a - b) <= tolerance * largest) continue;
      }
      return "number " + std::to_string(i) + " is " + Text(a) + ", and the CPU's is " + Text(b);
    }
    return {};
  });
}

}  // namespace keras_scan::trial
