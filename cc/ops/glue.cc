#include "cc/ops/glue.h"

#include "tensorflow/core/framework/types.h"

namespace keras_scan {
namespace {

DataType TypeOf(tensorflow::DataType type) {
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

}  // namespace

absl::Status ToStatus(const Error& error) {
  return error ? absl::InvalidArgumentError(*error) : absl::OkStatus();
}

Buffer Describe(tensorflow::DataType type, const tensorflow::TensorShape& shape, void* data) {
  const auto sizes = shape.dim_sizes();
  return {Shape(std::in_place, sizes.begin(), sizes.end()), TypeOf(type),
          tensorflow::DataTypeSize(type), tensorflow::DataTypeIsComplex(type), data};
}

absl::Status Check(const Signature& signature, const std::vector<Buffer>& operands,
                   std::vector<tensorflow::TensorShape>& results) {
  std::vector<Shape> shapes;
  if (Error error = InferShapes(signature, operands, shapes)) return ToStatus(error);
  if (Error error = CheckTypes(signature, operands)) return ToStatus(error);
  for (const Shape& shape : shapes) {
    tensorflow::TensorShape& result = results.emplace_back();
    TF_RETURN_IF_ERROR(tensorflow::TensorShape::BuildTensorShape(*shape, &result));
    // TensorFlow does not check that a size in bytes fits. This is far beyond any memory.
    if (result.num_elements() > int64_t{1} << 56) {
      return absl::ResourceExhaustedError("Cannot allocate shape " + result.DebugString());
    }
  }
  return absl::OkStatus();
}

}  // namespace keras_scan
