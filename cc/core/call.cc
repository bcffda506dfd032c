#include "cc/core/call.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>

namespace keras_scan {
namespace {

template <class... Parts>
Error Fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  return message.str();
}

// What an element would have to be, if it is not one of `types`.
const char* Misfit(const Element& element, Types types) {
  const bool is_float = IsFloating(element.type) && !element.is_complex;
  switch (types) {
    case Types::kWideFloats:
      return is_float && element.bytes >= 4 ? nullptr : "float32 or float64";
    case Types::kFloats:
      return is_float ? nullptr : "floating-point";
    case Types::kFloatsAndIntegers:
      return is_float || IsInteger(element.type) ? nullptr : "floating-point, int32 or int64";
    case Types::kFloatsAndComplex:
      return IsFloating(element.type) ? nullptr : "floating-point";
    case Types::kNumbers:
      return element.type != DataType::kOther ? nullptr : "floating-point, complex, int32 or int64";
    default:
      return nullptr;
  }
}

std::string Received(const Element& element) {
  if (element.type == DataType::kOther) return " Received: another type";
  const char* kind = element.is_complex                    ? "complex"
                     : IsInteger(element.type)             ? "int"
                     : element.type == DataType::kBFloat16 ? "bfloat"
                                                           : "float";
  return " Received: dtype=" + (kind + std::to_string(8 * element.bytes));
}

// Where an operand broadcasts, a size of 1 fits anything, as an unknown one does.
Shape WithoutOnes(const Operand& spec, const Shape& given) {
  Shape shape = given;
  for (size_t d = 0; spec.broadcasts && shape && d < shape->size(); ++d) {
    const std::vector<Word>& words = spec.shape.words;
    const bool may_be_one = spec.along.empty() || (d < words.size() && words[d].name == spec.along);
    if (may_be_one && (*shape)[d] == 1) (*shape)[d] = -1;
  }
  return shape;
}

const Attribute& Named(const Attributes& attributes, std::string_view name) {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == name) return attribute;
  }
  std::abort();  // A fault of the spec, which no input can cause.
}

}  // namespace

const Attribute::Value& ValueOf(const Attributes& attributes, std::string_view name) {
  return Named(attributes, name).value;
}

int64_t Buffer::size() const {
  uint64_t product = 1;  // Unsigned, as the other dimensions of an empty tensor may be anything.
  for (const int64_t size : *shape) product *= size;
  return product;
}

Error Call::BindShapes(std::vector<Buffer> operands) {
  if (Error error = CheckChoices()) return error;
  if (Error error = Assign(std::move(operands))) return error;
  for (const auto& [dimension, attribute, by_choice] : spec_.implied_sizes) {
    sizes_.Learn({dimension}, by_choice[choice(attribute)]);
  }
  // Whether an optional dimension exists, and what to broadcast to, depend on the other operands.
  for (const bool is_late : {false, true}) {
    for (const Bound<Operand>& operand : operands_) {
      const Operand& spec = *operand.spec;
      if ((spec.shape.has_optional_word() || spec.broadcasts) != is_late) continue;
      if (Error error = MatchShape(operand)) return error;
    }
  }
  for (const Result& result : spec_.results) {
    if (!result.count.empty() && attribute<int64_t>(result.count) == 0) continue;
    const int typing = TypingOperand(result);
    const bool broadcasts = typing >= 0 && operands_[typing].spec->broadcasts;
    results_.push_back({{broadcasts ? operands_[typing].shape : sizes_.ShapeOf(result.shape),
                         typing < 0 ? Element{DataType::kInt64, 8} : operands_[typing].element},
                        &result});
  }
  return spec_.check ? spec_.check(*this) : Error();
}

Error Call::Bind(std::vector<Buffer> operands) {
  if (Error error = BindShapes(std::move(operands))) return error;
  return CheckTypes();
}

Error Call::CheckChoices() const {
  for (const auto& [name, value, choices, is_required] : attributes_) {
    const auto* text = std::get_if<std::string>(&value);
    if (!text || std::count(choices.begin(), choices.end(), *text) > 0) continue;
    std::string listed;
    for (const std::string_view choice : choices) (listed += listed.empty() ? "" : ", ") += choice;
    return Fail(name, " must be one of ", listed, ". Received: ", name, "=", *text);
  }
  return {};
}

Error Call::Assign(std::vector<Buffer> operands) {
  const auto miscounted = [&] {
    return Fail("The op's attributes do not describe its ", operands.size(), " operands.");
  };
  operands_.reserve(operands.size());
  for (const Operand& operand : spec_.operands) {
    const bool any_is_left = operands_.size() < operands.size();
    int64_t count = operand.role == Role::kLiveLength ? any_is_left : 1;
    if (!operand.count.empty()) count = attribute<int64_t>(operand.count);
    if (count < 0 || count > 1) {
      return Fail("The op takes at most one ", operand.name, ". Received: ", count);
    }
    if (count == 0) continue;
    if (!any_is_left) return miscounted();
    operands_.push_back({std::move(operands[operands_.size()]), &operand});
  }
  return operands_.size() < operands.size() ? miscounted() : Error();
}

Error Call::MatchShape(const Bound<Operand>& operand) {
  const Operand& spec = *operand.spec;
  if (operand.shape && spec.shape.surrounds_axis()) {
    const int64_t axis = attribute<int64_t>("axis"), rank = operand.shape->size();
    if (axis < -rank || axis >= rank) {
      return Fail("axis must be in [", -rank, ", ", rank, ") for shape ", ToString(operand.shape),
                  ". Received: axis=", axis);
    }
    sizes_.PlaceAxis(axis, rank);
  }
  if (sizes_.Match(spec.shape, WithoutOnes(spec, operand.shape))) {
    return {};
  }
  return Fail(spec.name, " must ", spec.rule, ", ", ToString(sizes_.ShapeOf(spec.shape)),
              ". Received: ", spec.name, ".shape=", ToString(operand.shape));
}

Error Call::CheckTypes() const {
  const std::string_view first = typical_operand().spec->name;
  if (const char* wanted = Misfit(element(), spec_.types)) {
    return Fail(first, " must be ", wanted, ".", Received(element()));
  }
  for (const Bound<Operand>& operand : operands_) {
    const auto [type, bytes, is_complex] = operand.element;
    const Operand& spec = *operand.spec;
    if (spec.role == Role::kData) {
      if (type == element().type && bytes == element().bytes) continue;
      const bool may_be_float32 = spec.may_be_wider && element().bytes == 2;
      if (may_be_float32 && type == DataType::kFloat32 && !is_complex) continue;
      return Fail(spec.name, " must have the type of ", first,
                  may_be_float32 ? ", or float32." : ".", Received(operand.element));
    }
    if (spec.role == Role::kLiveLength && type != DataType::kInt32) {
      return Fail(spec.name, " must be int32.", Received(operand.element));
    }
    if (!IsInteger(type))
      return Fail(spec.name, " must be int32 or int64.", Received(operand.element));
  }
  return {};
}

int Call::ReusableOperand(int result) const {
  const Result& spec = *results_[result].spec;
  if (!spec.unless.empty() && attribute<bool>(spec.unless)) return -1;
  return PositionOf(spec.reuses);
}

int Call::TypingOperand(const Result& result) const {
  if (result.role == Role::kIndices) return -1;
  return result.like.empty() ? &typical_operand() - operands_.data() : PositionOf(result.like);
}

int Call::PositionOf(std::string_view operand) const {
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (operands_[i].spec->name == operand) return i;
  }
  return -1;
}

int Call::choice(std::string_view name) const {
  const auto& choices = Named(attributes_, name).choices;
  return std::find(choices.begin(), choices.end(), attribute<std::string>(name)) - choices.begin();
}

const Buffer* Call::Find(std::string_view name) const {
  for (const Bound<Operand>& operand : operands_) {
    if (operand.spec->name == name) return &operand;
  }
  for (const Bound<Result>& result : results_) {
    if (result.spec->name == name) return &result;
  }
  return nullptr;
}

IndexArray Call::Indices(std::string_view name) const {
  const Buffer& buffer = *Find(name);
  return {buffer.data, buffer.size(), buffer.element.bytes == 8};
}

MutableIndexArray Call::MutableIndices(std::string_view name) const {
  const Buffer* buffer = Find(name);
  return buffer ? MutableIndexArray{buffer->data, buffer->element.bytes == 8} : MutableIndexArray();
}

View Call::ViewAround(std::string_view dimension) const {
  View view{sizes_.Product("outer"), sizes_.Product(dimension), sizes_.Product("inner")};
  if (view.outer == 0 || view.inner == 0) view.outer = view.inner = 0;
  return view;
}

}  // namespace keras_scan
