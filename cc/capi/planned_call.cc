#include "cc/capi/planned_call.h"

#include <algorithm>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "cc/kernels/specs.h"

namespace keras_scan::capi {
namespace {

Element ElementOf(const KerasScanOperand& operand) {
  switch (const int bytes = operand.element_bytes; operand.type) {
    case kKerasScanFloat16:
      return {DataType::kFloat16, bytes};
    case kKerasScanBFloat16:
      return {DataType::kBFloat16, bytes};
    case kKerasScanFloat32:
      return {DataType::kFloat32, bytes};
    case kKerasScanFloat64:
      return {DataType::kFloat64, bytes};
    case kKerasScanComplex64:
      return {DataType::kFloat32, bytes, /*is_complex=*/true};
    case kKerasScanComplex128:
      return {DataType::kFloat64, bytes, /*is_complex=*/true};
    case kKerasScanInt32:
      return {DataType::kInt32, bytes};
    case kKerasScanInt64:
      return {DataType::kInt64, bytes};
    default:
      return {DataType::kOther, bytes};
  }
}

Error Set(const KerasScanAttribute& given, Attributes& attributes) {
  const auto named = std::find_if(attributes.begin(), attributes.end(),
                                  [&](const Attribute& known) { return known.name == given.name; });
  if (named == attributes.end()) return "The op has no attribute " + std::string(given.name) + ".";
  const auto set = [&](auto& value) -> Error {
    if constexpr (std::is_same_v<decltype(value), std::string&>) {
      if (!given.text) return given.name + std::string(" must be a string. Received: a number");
      value = given.text;
    } else {
      if (given.text) return given.name + std::string(" must be a number. Received: ") + given.text;
      value = given.number;
    }
    return {};
  };
  return std::visit(set, named->value);
}

}  // namespace

const Call& Placed(KerasScanPlan* plan, void* const* buffers) {
  Call& call = static_cast<PlannedCall*>(plan)->call;
  for (size_t i = 0; i < call.operands().size(); ++i) call.PlaceOperand(i, *buffers++);
  for (size_t i = 0; i < call.results().size(); ++i) call.PlaceResult(i, *buffers++);
  return call;
}

KerasScanError Report(Error error) {
  if (!error) return nullptr;
  thread_local std::string latest;
  return (latest = std::move(*error)).c_str();
}

KerasScanError ReportUnknownOp(const char* op) {
  return Report("op must be the name in a spec. Received: op=" + std::string(op));
}

extern "C" {

KerasScanError KerasScanMakePlan(const char* op, const KerasScanAttribute* attributes,
                                 int attribute_count, const KerasScanOperand* operands,
                                 int operand_count, KerasScanPlan** plan) {
  const OpSpec* spec = FindSpec(op);
  if (!spec) return ReportUnknownOp(op);
  auto planned = std::make_unique<PlannedCall>(*spec);
  for (int i = 0; i < attribute_count; ++i) {
    if (Error error = Set(attributes[i], planned->attributes)) return Report(error);
  }
  std::vector<Buffer> buffers;
  buffers.reserve(operand_count);
  for (const KerasScanOperand* given = operands; given < operands + operand_count; ++given) {
    buffers.push_back(
        {Shape(std::in_place, given->sizes, given->sizes + given->rank), ElementOf(*given)});
  }
  Call& call = planned->call;
  if (Error error = call.Bind(std::move(buffers))) return Report(error);

  for (size_t i = 0; i < call.results().size(); ++i) {
    const Bound<Result>& result = call.results()[i];
    planned->described_results.push_back({call.TypingOperand(*result.spec), call.ReusableOperand(i),
                                          static_cast<int>(result.shape->size()),
                                          result.shape->data()});
  }
  planned->result_count = planned->described_results.size();
  planned->results = planned->described_results.data();
  *plan = planned.release();
  return nullptr;
}

void KerasScanFreePlan(KerasScanPlan* plan) { delete static_cast<PlannedCall*>(plan); }

}  // extern "C"
}  // namespace keras_scan::capi
