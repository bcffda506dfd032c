// Translates between TensorFlow's types and those of the specs and the C interface.

#ifndef CC_OPS_GLUE_H_
#define CC_OPS_GLUE_H_

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "cc/capi/plan.h"
#include "cc/core/call.h"
#include "cc/kernels/specs.h"
#include "tensorflow/core/framework/tensor_shape.h"
#include "tensorflow/core/framework/types.h"

namespace keras_scan {

inline absl::Status ToStatus(const Error& error) {
  return error ? absl::InvalidArgumentError(*error) : absl::OkStatus();
}

// The name of a spec's op in TensorFlow, such as "KerasScan>Scan", and the way back.
inline std::string OpName(const OpSpec& spec) { return "KerasScan>" + std::string(spec.name); }

inline const OpSpec& SpecOf(std::string_view op_name) {
  return *FindSpec(op_name.substr(op_name.find('>') + 1));
}

// Reads the values of a node's attributes from a kernel's or a shape function's context.
template <class Context>
absl::Status ReadAttributes(const Context& context, Attributes& attributes) {
  for (Attribute& attribute : attributes) {
    const auto read = [&](auto& value) { return context.GetAttr(attribute.name, &value); };
    TF_RETURN_IF_ERROR(std::visit(read, attribute.value));
  }
  return absl::OkStatus();
}

inline KerasScanType TypeOf(tensorflow::DataType type) {
  switch (type) {
    case tensorflow::DT_HALF:
      return kKerasScanFloat16;
    case tensorflow::DT_BFLOAT16:
      return kKerasScanBFloat16;
    case tensorflow::DT_FLOAT:
      return kKerasScanFloat32;
    case tensorflow::DT_DOUBLE:
      return kKerasScanFloat64;
    case tensorflow::DT_COMPLEX64:
      return kKerasScanComplex64;
    case tensorflow::DT_COMPLEX128:
      return kKerasScanComplex128;
    case tensorflow::DT_INT32:
      return kKerasScanInt32;
    case tensorflow::DT_INT64:
      return kKerasScanInt64;
    default:
      return kKerasScanOtherType;
  }
}

// The description points into the attribute. A spec's names are literals, so they end in a null.
inline KerasScanAttribute Describe(const Attribute& attribute) {
  const char* name = attribute.name.data();
  if (const auto* text = std::get_if<std::string>(&attribute.value))
    return {name, text->c_str(), 0};
  const auto* flag = std::get_if<bool>(&attribute.value);
  return {name, nullptr, flag ? *flag : std::get<int64_t>(attribute.value)};
}

struct Input {
  tensorflow::DataType type;
  absl::InlinedVector<int64_t, 4> sizes;
};

inline KerasScanOperand Describe(const Input& input) {
  return {TypeOf(input.type), tensorflow::DataTypeSize(input.type),
          static_cast<int>(input.sizes.size()), input.sizes.data()};
}

template <class Item>
auto Describe(const std::vector<Item>& items) {
  std::vector<decltype(Describe(items.front()))> described;
  described.reserve(items.size());
  for (const Item& item : items) described.push_back(Describe(item));
  return described;
}

inline absl::Status ShapeOf(const KerasScanResult& result, tensorflow::TensorShape& shape) {
  const absl::Span<const int64_t> sizes(result.sizes, result.rank);
  TF_RETURN_IF_ERROR(tensorflow::TensorShape::BuildTensorShape(sizes, &shape));
  // TensorFlow does not check that a size in bytes fits. This is far beyond any memory.
  if (shape.num_elements() > int64_t{1} << 56) {
    return absl::ResourceExhaustedError("Cannot allocate shape " + shape.DebugString());
  }
  return absl::OkStatus();
}

}  // namespace keras_scan

#endif  // CC_OPS_GLUE_H_
