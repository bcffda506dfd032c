#include "cc/core/rows.h"

#include <algorithm>

namespace keras_scan {
namespace {

// An op that has only one direction lacks the attribute.
bool IsReversed(const Call& call) {
  return std::any_of(call.attributes().begin(), call.attributes().end(), [](const Attribute& own) {
    return own.name == "reverse" && std::get<bool>(own.value);
  });
}

}  // namespace

OpSpec WithRows(OpSpec spec) {
  Operand ids{"segment_ids",     "steps",           "fit the steps",
              "num_segment_ids", Role::kSegmentIds, "steps"};
  ids.own_type = "Tid";
  spec.operands.insert(spec.operands.end(), {RowSplits(), ids, LiveSteps()});
  spec.attributes = {{"reverse", false}, {"padded", false}};
  for (const Operand& operand : spec.operands) {
    if (!operand.count.empty() && spec.attributes.back().name != operand.count) {
      spec.attributes.push_back({operand.count, int64_t{0}});
    }
  }
  spec.sums_over_sizes = true;
  return spec;
}

Rows::Rows(const Call& call)
    : count(call.sizes().Product("rows")),
      steps(call.sizes().Product("steps")),
      reverse(IsReversed(call)),
      padded(call.attribute<bool>("padded")),
      splits(call.Indices("row_splits")),
      ids(call.Find("segment_ids") ? call.Indices("segment_ids") : IndexArray()) {}

Operand RowSplits() {
  Operand splits{"row_splits", "rows+1",         "have one more entry than the rows",
                 {},           Role::kRowSplits, "steps"};
  splits.may_end_early_if = "padded";
  return splits;
}

Operand LiveSteps() { return {"live_length", "", "be a scalar", {}, Role::kLiveLength, "steps"}; }

std::vector<OpSpec> SpecsOverRows(std::string_view name, std::string_view gradient_name,
                                  const std::vector<Differentiable>& operands, Pattern y_shape) {
  const Pattern state_shape = operands.back().operand.shape;
  OpSpec forward{name, {}, {{"y", y_shape}, {"final_state", state_shape}}, {}, Types::kWideFloats};
  OpSpec gradient{gradient_name, {}, {}, {}, Types::kWideFloats};
  for (const auto& [operand, its_gradient] : operands) {
    forward.operands.push_back(operand);
    gradient.results.push_back({its_gradient, operand.shape, operand.count, {}, {}, operand.name});
  }
  gradient.operands = forward.operands;
  gradient.operands.push_back({"dy", y_shape, "have the shape of y"});
  gradient.operands.push_back({"d_final_state", state_shape, "have the shape of the state"});
  return {WithRows(forward), WithRows(gradient)};
}

}  // namespace keras_scan
