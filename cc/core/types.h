// The element types that kernels compute with.

#ifndef CC_CORE_TYPES_H_
#define CC_CORE_TYPES_H_

#include <cstdint>
#include <limits>
#include <type_traits>

namespace keras_scan {

enum class DataType { kFloat16, kBFloat16, kFloat32, kFloat64, kInt32, kInt64, kOther };

// Storage only: each device converts these as it loads and stores.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T real, imag;
};

// A device's lanes of complex numbers, which complex_lanes.h defines.
template <class V>
struct ComplexLanes;

// clang-format off
template <class T> struct Parts { using Type = T; };
template <class T> struct Parts<Complex<T>> { using Type = T; };
template <class V> struct Parts<ComplexLanes<V>> { using Type = V; };
// clang-format on

// The type of a complex number's two parts, and any other type as it is.
template <class T>
using PartOf = typename Parts<T>::Type;
template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<PartOf<T>, T>;

struct Element {
  DataType type = DataType::kOther;  // Of each part, if complex.
  int bytes = 0;
  bool is_complex = false;
};

// The narrowest type that a T is computed in.
template <class T>
using Widened = std::conditional_t<sizeof(T) == 2, float, T>;

template <class T>
inline constexpr T kHighest =
    std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::max();
template <class T>
inline constexpr T kLowest =
    std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::lowest();

// Calls `visit` with a zero of the C++ type that a floating-point `type` names.
template <class Visitor>
auto VisitFloatType(DataType type, Visitor visit) {
  switch (type) {
    case DataType::kFloat16:
      return visit(Float16{});
    case DataType::kBFloat16:
      return visit(BFloat16{});
    case DataType::kFloat32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

// The same for any type but kOther.
template <class Visitor>
auto VisitType(DataType type, Visitor visit) {
  if (type == DataType::kInt32) return visit(int32_t{});
  if (type == DataType::kInt64) return visit(int64_t{});
  return VisitFloatType(type, visit);
}

// The same for an element, which may be complex.
template <class Visitor>
auto VisitElement(const Element& element, Visitor visit) {
  if (!element.is_complex) return VisitType(element.type, visit);
  return element.type == DataType::kFloat32 ? visit(Complex<float>{}) : visit(Complex<double>{});
}

constexpr bool IsFloating(DataType type) { return type <= DataType::kFloat64; }
constexpr bool IsInteger(DataType type) {
  return type == DataType::kInt32 || type == DataType::kInt64;
}

template <class Integer>
constexpr Integer CeilDiv(Integer value, std::common_type_t<Integer> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
constexpr Integer RoundUp(Integer value, std::common_type_t<Integer> multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace keras_scan

#endif  // CC_CORE_TYPES_H_
