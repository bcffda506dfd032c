// Translates between TensorFlow's types and cc/core's.

#ifndef CC_OPS_GLUE_H_
#define CC_OPS_GLUE_H_

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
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
  const OpSpec* spec = FindSpec(op_name.substr(op_name.find('>') + 1));
  CHECK(spec) << op_name << " has no spec. Is its family in cc/kernels/families.h?";
  return *spec;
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

inline DataType TypeOf(tensorflow::DataType type) {
  switch (type) {
    case tensorflow::DT_HALF:
      return DataType::kFloat16;
    case tensorflow::DT_BFLOAT16:
      return DataType::kBFloat16;
    case tensorflow::DT_FLOAT:
    case tensorflow::DT_COMPLEX64:
      return DataType::kFloat32;
    case tensorflow::DT_DOUBLE:
    case tensorflow::DT_COMPLEX128:
      return DataType::kFloat64;
    case tensorflow::DT_INT32:
      return DataType::kInt32;
    case tensorflow::DT_INT64:
      return DataType::kInt64;
    default:
      return DataType::kOther;
  }
}

inline Buffer Describe(tensorflow::DataType type, const tensorflow::TensorShape& shape,
                       void* data = nullptr) {
  const auto sizes = shape.dim_sizes();
  const Element element{TypeOf(type), tensorflow::DataTypeSize(type),
                        tensorflow::DataTypeIsComplex(type)};
  return {Shape(std::in_place, sizes.begin(), sizes.end()), element, data};
}

// Binds a call in full, and gives the shapes of its results.
inline absl::Status Bind(Call& call, std::vector<Buffer> operands,
                         std::vector<tensorflow::TensorShape>& results) {
  if (Error error = call.Bind(std::move(operands))) return ToStatus(error);
  for (const Buffer& buffer : call.results()) {
    tensorflow::TensorShape& result = results.emplace_back();
    TF_RETURN_IF_ERROR(tensorflow::TensorShape::BuildTensorShape(*buffer.shape, &result));
    // TensorFlow does not check that a size in bytes fits. This is far beyond any memory.
    if (result.num_elements() > int64_t{1} << 56) {
      return absl::ResourceExhaustedError("Cannot allocate shape " + result.DebugString());
    }
  }
  return absl::OkStatus();
}

}  // namespace keras_scan

#endif  // CC_OPS_GLUE_H_
