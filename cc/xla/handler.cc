#include "cc/xla/handler.h"

#include <iterator>
#include <vector>

namespace keras_scan {
namespace {

namespace ffi = xla::ffi;

DataType TypeOf(ffi::DataType type) {
  switch (type) {
    case ffi::F16:
      return DataType::kFloat16;
    case ffi::BF16:
      return DataType::kBFloat16;
    case ffi::F32:
    case ffi::C64:
      return DataType::kFloat32;
    case ffi::F64:
    case ffi::C128:
      return DataType::kFloat64;
    case ffi::S32:
      return DataType::kInt32;
    case ffi::S64:
      return DataType::kInt64;
    default:
      return DataType::kOther;
  }
}

Buffer Describe(const ffi::AnyBuffer& buffer) {
  const ffi::DataType type = buffer.element_type();
  const auto sizes = buffer.dimensions();
  return {Shape(std::in_place, sizes.begin(), sizes.end()), TypeOf(type),
          static_cast<int>(ffi::ByteWidth(type)), type == ffi::C64 || type == ffi::C128,
          buffer.untyped_data()};
}

ffi::Error Malformed() {
  return ffi::Error::InvalidArgument("The custom call's buffers do not fit its attributes.");
}

}  // namespace

ffi::Error Handle(const Signature& signature, ffi::RemainingArgs arguments,
                  ffi::RemainingRets returns, size_t (*workspace_bytes)(const Call&),
                  const std::function<ffi::Error(const Call&, void* workspace)>& run) {
  if (static_cast<size_t>(signature.op) >= std::size(kOpNames) ||
      static_cast<size_t>(signature.combiner) >= std::size(kCombinerNames)) {
    return Malformed();
  }
  std::vector<Buffer> operands;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto argument = arguments.get<ffi::AnyBuffer>(i);
    if (argument.has_error()) return argument.error();
    operands.push_back(Describe(*argument));
  }
  std::vector<Shape> shapes;
  Error error = InferShapes(signature, operands, shapes);
  if (!error) error = CheckTypes(signature, operands);
  if (error) return ffi::Error::InvalidArgument(*error);
  if (returns.size() != shapes.size() + 1) return Malformed();

  std::vector<void*> results;
  for (size_t i = 0; i < shapes.size(); ++i) {
    auto returned = returns.get<ffi::AnyBuffer>(i);
    if (returned.has_error()) return returned.error();
    const Buffer result = Describe(**returned);
    if (result.shape != shapes[i] || result.element_bytes != operands[0].element_bytes) {
      return Malformed();
    }
    results.push_back(result.data);
  }
  auto workspace = returns.get<ffi::AnyBuffer>(shapes.size());
  if (workspace.has_error()) return workspace.error();
  const Call call = Bind(signature, operands, results);
  if ((*workspace)->size_bytes() < workspace_bytes(call)) return Malformed();
  return run(call, (*workspace)->untyped_data());
}

}  // namespace keras_scan
