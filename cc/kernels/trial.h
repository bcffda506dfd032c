// A small call that a GPU must get right before a family's kernels may run on it. Between them, a
// family's trials launch every kernel that it has. cc/trial draws their operands and runs them.

#ifndef CC_KERNELS_TRIAL_H_
#define CC_KERNELS_TRIAL_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "cc/core/dimensions.h"
#include "cc/core/op_spec.h"
#include "cc/core/types.h"

namespace keras_scan {

struct Trial {
  static constexpr Element kFloat16{DataType::kFloat16, 2}, kBFloat16{DataType::kBFloat16, 2};
  static constexpr Element kFloat32{DataType::kFloat32, 4}, kFloat64{DataType::kFloat64, 8};
  static constexpr Element kInt32{DataType::kInt32, 4}, kInt64{DataType::kInt64, 8};
  static constexpr Element kComplex64{DataType::kFloat32, 8, true};
  static constexpr Element kComplex128{DataType::kFloat64, 16, true};

  // How an operand is drawn. A complex one's imaginary part has a range as wide, around 0.
  struct Draw {
    double low = -1, high = 1;
    Shape shape = {};       // If it broadcasts.
    bool is_wider = false;  // Whether it is float32, beside 16-bit data.
  };

  // The gradient, if there is one, is given what the op took and gave under the same names.
  std::string_view op, gradient;
  Element element;
  std::map<std::string_view, int64_t> sizes;  // "outer" and "inner" are one dimension each.
  std::map<std::string_view, Attribute::Value> attributes = {};  // Operands' counts among them.
  std::map<std::string_view, Draw> draws = {};
  Element positions = kInt64;  // The type of row splits, segment ids and indices.
};

}  // namespace keras_scan

#endif  // CC_KERNELS_TRIAL_H_
