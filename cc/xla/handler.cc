#include "cc/xla/handler.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "cc/capi/plan.h"

namespace keras_scan {
namespace {

namespace ffi = xla::ffi;

KerasScanType TypeOf(ffi::DataType type) {
  switch (type) {
    case ffi::F16:
      return kKerasScanFloat16;
    case ffi::BF16:
      return kKerasScanBFloat16;
    case ffi::F32:
      return kKerasScanFloat32;
    case ffi::F64:
      return kKerasScanFloat64;
    case ffi::C64:
      return kKerasScanComplex64;
    case ffi::C128:
      return kKerasScanComplex128;
    case ffi::S32:
      return kKerasScanInt32;
    case ffi::S64:
      return kKerasScanInt64;
    default:
      return kKerasScanOtherType;
  }
}

KerasScanOperand Describe(const ffi::AnyBuffer& buffer) {
  const ffi::DataType type = buffer.element_type();
  const auto sizes = buffer.dimensions();
  return {TypeOf(type), static_cast<int>(ffi::ByteWidth(type)), static_cast<int>(sizes.size()),
          sizes.begin()};
}

// A custom call's attributes, as the C interface takes them.
class GivenAttributes {
 public:
  // False if one is not a flag, an int64 or a string.
  bool Read(const XLA_FFI_Attrs& given) {
    for (int64_t i = 0; i < given.size; ++i) {
      KerasScanAttribute attribute{Terminated(*given.names[i]), nullptr, 0};
      if (given.types[i] == XLA_FFI_AttrType_STRING) {
        attribute.text = Terminated(*static_cast<XLA_FFI_ByteSpan*>(given.attrs[i]));
      } else if (given.types[i] != XLA_FFI_AttrType_SCALAR ||
                 !ReadNumber(*static_cast<XLA_FFI_Scalar*>(given.attrs[i]), attribute.number)) {
        return false;
      }
      if (attribute.text && std::strcmp(attribute.name, "op") == 0) {
        op = attribute.text;
      } else {
        others.push_back(attribute);
      }
    }
    return true;
  }

  const char* op = "";
  std::vector<KerasScanAttribute> others;

 private:
  static bool ReadNumber(const XLA_FFI_Scalar& scalar, int64_t& number) {
    const bool is_flag = scalar.dtype == XLA_FFI_DataType_PRED;
    if (!is_flag && scalar.dtype != XLA_FFI_DataType_S64) return false;
    number = is_flag ? *static_cast<bool*>(scalar.value) : *static_cast<int64_t*>(scalar.value);
    return true;
  }

  const char* Terminated(const XLA_FFI_ByteSpan& text) {
    return texts_.emplace_back(text.ptr, text.len).c_str();
  }

  std::deque<std::string> texts_;
};

bool Fits(const KerasScanOperand& given, const KerasScanResult& wanted,
          const std::vector<KerasScanOperand>& operands) {
  const int bytes = wanted.typed_like < 0 ? 8 : operands[wanted.typed_like].element_bytes;
  return given.element_bytes == bytes && std::equal(given.sizes, given.sizes + given.rank,
                                                    wanted.sizes, wanted.sizes + wanted.rank);
}

ffi::Error Malformed() {
  return ffi::Error::InvalidArgument("The custom call's buffers do not fit its attributes.");
}

}  // namespace

ffi::Error Handle(const XLA_FFI_Attrs& attributes, ffi::RemainingArgs arguments,
                  ffi::RemainingRets returns, size_t (*workspace_bytes)(const KerasScanPlan*),
                  const RunPlan& run) {
  GivenAttributes given;
  if (!given.Read(attributes)) {
    return ffi::Error::InvalidArgument("An attribute must be a bool, an int64 or a string.");
  }
  std::vector<KerasScanOperand> operands;
  std::vector<void*> buffers;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto argument = arguments.get<ffi::AnyBuffer>(i);
    if (argument.has_error()) return argument.error();
    operands.push_back(Describe(*argument));
    buffers.push_back(argument->untyped_data());
  }
  Plan plan;
  if (KerasScanError error = MakePlan(given.op, given.others, operands, plan)) {
    return ffi::Error::InvalidArgument(error);
  }

  const size_t results = plan->result_count;
  if (returns.size() != results + 1) return Malformed();
  for (size_t i = 0; i < results; ++i) {
    auto returned = returns.get<ffi::AnyBuffer>(i);
    if (returned.has_error()) return returned.error();
    if (!Fits(Describe(**returned), plan->results[i], operands)) return Malformed();
    buffers.push_back((*returned)->untyped_data());
  }
  auto workspace = returns.get<ffi::AnyBuffer>(results);
  if (workspace.has_error()) return workspace.error();
  if ((*workspace)->size_bytes() < workspace_bytes(plan.get())) return Malformed();
  return run(plan.get(), buffers.data(), (*workspace)->untyped_data());
}

}  // namespace keras_scan
