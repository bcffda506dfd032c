#include "cc/xla/handler.h"

#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "cc/kernels/specs.h"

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
  const Element element{TypeOf(type), static_cast<int>(ffi::ByteWidth(type)),
                        type == ffi::C64 || type == ffi::C128};
  return {Shape(std::in_place, sizes.begin(), sizes.end()), element, buffer.untyped_data()};
}

// Those that are not given keep their defaults.
ffi::Error ReadAttributes(const ffi::Dictionary& given, Attributes& attributes) {
  for (Attribute& attribute : attributes) {
    if (!given.contains(attribute.name)) continue;
    const auto read = [&](auto& value) {
      using T = std::decay_t<decltype(value)>;
      const auto found =
          given.get<std::conditional_t<std::is_class_v<T>, std::string_view, T>>(attribute.name);
      if (found.has_error()) return found.error();
      value = *found;
      return ffi::Error::Success();
    };
    if (ffi::Error error = std::visit(read, attribute.value); error.failure()) return error;
  }
  return ffi::Error::Success();
}

ffi::Error Malformed() {
  return ffi::Error::InvalidArgument("The custom call's buffers do not fit its attributes.");
}

}  // namespace

ffi::Error Handle(ffi::Dictionary given, ffi::RemainingArgs arguments, ffi::RemainingRets returns,
                  size_t (*workspace_bytes)(const Call&),
                  const std::function<ffi::Error(const Call&, void* workspace)>& run) {
  const auto name = given.get<std::string_view>("op");
  const OpSpec* spec = name.has_value() ? FindSpec(*name) : nullptr;
  if (!spec) return ffi::Error::InvalidArgument("The custom call's `op` must name an op.");
  Attributes attributes = spec->attributes;
  if (ffi::Error error = ReadAttributes(given, attributes); error.failure()) return error;

  std::vector<Buffer> operands;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto argument = arguments.get<ffi::AnyBuffer>(i);
    if (argument.has_error()) return argument.error();
    operands.push_back(Describe(*argument));
  }
  Call call(*spec, attributes);
  if (Error error = call.Bind(std::move(operands))) return ffi::Error::InvalidArgument(*error);

  const size_t results = call.results().size();
  if (returns.size() != results + 1) return Malformed();
  for (size_t i = 0; i < results; ++i) {
    auto returned = returns.get<ffi::AnyBuffer>(i);
    if (returned.has_error()) return returned.error();
    const Buffer result = Describe(**returned), &wanted = call.results()[i];
    if (result.shape != wanted.shape || result.element.bytes != wanted.element.bytes)
      return Malformed();
    call.PlaceResult(i, result.data);
  }
  auto workspace = returns.get<ffi::AnyBuffer>(results);
  if (workspace.has_error()) return workspace.error();
  if ((*workspace)->size_bytes() < workspace_bytes(call)) return Malformed();
  return run(call, (*workspace)->untyped_data());
}

}  // namespace keras_scan
