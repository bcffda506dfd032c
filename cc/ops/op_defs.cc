// Defines an op for each spec. SavedModels store these definitions, so a released one may only gain
// attributes with defaults.

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/ops/glue.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace keras_scan {
namespace {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

Shape ShapeOf(InferenceContext* context, ShapeHandle handle) {
  if (!context->RankKnown(handle)) return std::nullopt;
  std::vector<int64_t> dimensions;
  for (int i = 0; i < context->Rank(handle); ++i) {
    dimensions.push_back(context->Value(context->Dim(handle, i)));
  }
  return dimensions;
}

ShapeHandle HandleOf(InferenceContext* context, const Shape& shape) {
  if (!shape) return context->UnknownShape();
  std::vector<DimensionHandle> dimensions;
  for (const int64_t size : *shape) dimensions.push_back(context->MakeDim(size));
  return context->MakeShape(dimensions);
}

absl::Status InferOutputs(const OpSpec& spec, InferenceContext* context) {
  Attributes attributes = spec.attributes;
  TF_RETURN_IF_ERROR(ReadAttributes(*context, attributes));
  std::vector<Buffer> operands;
  for (int i = 0; i < context->num_inputs(); ++i) {
    operands.push_back({ShapeOf(context, context->input(i))});
  }
  Call call(spec, attributes);
  TF_RETURN_IF_ERROR(ToStatus(call.BindShapes(std::move(operands))));
  for (size_t i = 0; i < call.results().size(); ++i) {
    context->set_output(i, HandleOf(context, call.results()[i].shape));
  }
  return absl::OkStatus();
}

std::string Listed(Types types) {
  const std::string floats = "half, bfloat16, float, double", complex = ", complex64, complex128";
  switch (types) {
    case Types::kWideFloats:
      return "float, double";
    case Types::kFloats:
      return floats;
    case Types::kFloatsAndIntegers:
      return floats + ", int32, int64";
    case Types::kFloatsAndComplex:
      return floats + complex;
    case Types::kNumbers:
      return floats + ", int32, int64" + complex;
    default:
      return "bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, " + floats + complex;
  }
}

std::string TypeAttribute(const Operand& operand) {
  if (!operand.own_type.empty()) return std::string(operand.own_type);
  return operand.role == Role::kData ? "T" : "Tindex";
}

// A type needs a default if the operands that have it may all be left out.
std::string DeclareType(const OpSpec& spec, const Operand& first_of_type) {
  const std::string name = TypeAttribute(first_of_type);
  if (first_of_type.role != Role::kData) return name + ": {int32, int64} = DT_INT64";
  return name + ": {" + Listed(spec.types) + (first_of_type.count.empty() ? "}" : "} = DT_FLOAT");
}

// An optional tensor is a list of at most one.
template <class Part>
std::string DeclareTensor(const Part& part, const std::string& type) {
  return absl::StrCat(part.name, ": ", part.count, part.count.empty() ? "" : " * ", type);
}

std::string TypeOfResult(const OpSpec& spec, const Result& result) {
  for (const Operand& operand : spec.operands) {
    if (operand.name == result.like) return TypeAttribute(operand);
  }
  return result.role == Role::kIndices ? "int64" : "T";
}

std::string DeclareAttribute(const Attribute& attribute) {
  std::string kind = "bool", value;
  if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    kind = "{'" + absl::StrJoin(attribute.choices, "', '") + "'}";
    value = "'" + *text + "'";
  } else if (const auto* number = std::get_if<int64_t>(&attribute.value)) {
    kind = "int";
    value = std::to_string(*number);
  } else {
    value = std::get<bool>(attribute.value) ? "true" : "false";
  }
  return absl::StrCat(attribute.name, ": ", kind, attribute.is_required ? "" : " = " + value);
}

void Define(const OpSpec& spec) {
  tensorflow::register_op::OpDefBuilderWrapper op(OpName(spec).c_str());
  std::set<std::string> types;
  std::set<std::string_view> counts;
  for (const Operand& operand : spec.operands) {
    if (operand.role == Role::kLiveLength) continue;
    op.Input(DeclareTensor(operand, TypeAttribute(operand)));
    if (types.insert(TypeAttribute(operand)).second) op.Attr(DeclareType(spec, operand));
    counts.insert(operand.count);
  }
  for (const Result& result : spec.results) {
    op.Output(DeclareTensor(result, TypeOfResult(spec, result)));
  }
  for (const Attribute& attribute : spec.attributes) {
    op.Attr(counts.count(attribute.name) ? absl::StrCat(attribute.name, ": int >= 0")
                                         : DeclareAttribute(attribute));
  }
  op.SetShapeFn([&spec](InferenceContext* context) { return InferOutputs(spec, context); });
  op();
}

const bool kOpsAreDefined = [] {
  for (const OpSpec& spec : AllSpecs()) Define(spec);
  return true;
}();

// Fails with `message` unless `condition` holds. It is for XLA alone, which drops the stock Assert.
REGISTER_OP("KerasScan>Assert")
    .Input("condition: bool")
    .Attr("message: string")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::NoOutputs);

}  // namespace
}  // namespace keras_scan
