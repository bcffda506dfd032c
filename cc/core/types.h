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
