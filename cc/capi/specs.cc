// Describes the ops to Python: for vectorization, the fuzzer and the GPU check.

#include "cc/kernels/specs.h"

#include <initializer_list>
#include <string>
#include <utility>
#include <variant>

#include "cc/capi/keras_scan.h"

namespace keras_scan {

namespace {

const char* NameOf(Role role) {
  switch (role) {
    case Role::kData:
      return "data";
    case Role::kRowSplits:
      return "row_splits";
    case Role::kSegmentIds:
      return "segment_ids";
    case Role::kIndices:
      return "indices";
    case Role::kLabels:
      return "labels";
    case Role::kLiveLength:
      return "live_length";
  }
  return nullptr;
}

// No name or pattern has a character that needs escaping.
std::string Json(std::string_view text) { return '"' + std::string(text) + '"'; }
std::string Json(int64_t number) { return std::to_string(number); }
std::string Json(bool flag) { return flag ? "true" : "false"; }
std::string Json(const Word& word) { return Json(word.text); }

template <class Item>
std::string Json(const std::vector<Item>& items);

std::string Object(std::initializer_list<std::pair<std::string_view, std::string>> members) {
  std::string text;
  for (const auto& [key, value] : members)
    text += (text.empty() ? "" : ",") + Json(key) + ":" + value;
  return "{" + text + "}";
}

std::string Json(const Attribute& attribute) {
  const auto value = std::visit([](const auto& held) { return Json(held); }, attribute.value);
  return Object(
      {{"name", Json(attribute.name)}, {"default", value}, {"choices", Json(attribute.choices)}});
}

std::string Json(const Operand& operand) {
  return Object({{"name", Json(operand.name)},
                 {"shape", Json(operand.shape.words)},
                 {"count", Json(operand.count)},
                 {"role", Json(std::string_view(NameOf(operand.role)))},
                 {"along", Json(operand.along)},
                 {"may_be_wider", Json(operand.may_be_wider)},
                 {"broadcasts", Json(operand.broadcasts)}});
}

std::string Json(const ImpliedSize& size) {
  return Object({{"dimension", Json(size.dimension)},
                 {"attribute", Json(size.attribute)},
                 {"by_choice", Json(size.by_choice)}});
}

std::string Json(const OpSpec& spec) {
  return Object({{"name", Json(spec.name)},
                 {"operands", Json(spec.operands)},
                 {"attributes", Json(spec.attributes)},
                 {"implied_sizes", Json(spec.implied_sizes)}});
}

template <class Item>
std::string Json(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ",") + Json(item);
  return "[" + text + "]";
}

}  // namespace

extern "C" const char* KerasScanSpecs() {
  static const std::string text = Json(AllSpecs());
  return text.c_str();
}

}  // namespace keras_scan
