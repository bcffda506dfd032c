// The whole loop of a recurrent cell, over inputs that have been multiplied by its input kernel.
//
//   projected    each step's input times the cell's input kernel
//   mask         recurrent dropout: a factor for what each gate reads. It has no gradient
//   gates, memo  what CellScanGrad needs. No gradient passes through them
//
// Only the registered gradient reads kernel_gradient_type: its stock matmuls run in that type. They
// sum the weights' gradients from these results of CellScanGrad:
//
//   d_bias       each row's share
//   d_recurrent  the gradient of each gate's recurrent term; empty where that is d_projected
//   previous     the output that the step began with

#include <cstdint>
#include <string>
#include <vector>

#include "cc/kernels/cell/call.h"
#include "cc/kernels/cell/cells.h"
#include "cc/kernels/families.h"

namespace keras_scan::cell {
namespace {

template <class... Cells>
std::vector<ImpliedSize> SizesOf() {
  return {{"gates", "cell", {Cells::kGates...}},
          {"states", "cell", {Cells::kStates...}},
          {"biases", "cell", {Cells::kBiases...}},
          {"memos", "cell", {Cells::kMemos...}},
          {"recurrent_gradients", "cell", {Cells::kRecurrentGradients...}}};
}

constexpr char kGates[] = "steps gates units", kOutputs[] = "steps units";
constexpr char kMemo[] = "steps memos units", kStates[] = "states rows units";
constexpr char kWeights[] = "units gates units";
constexpr char kForEachGate[] = "have the cell's gates", kForEachRow[] = "hold each row's states";
constexpr char kForEachStep[] = "fit the steps";

OpSpec OverRows(std::string_view name, std::vector<Operand> operands, std::vector<Result> results) {
  operands.insert(operands.end(), {{"initial_state", kStates, kForEachRow},
                                   {"mask", "gates rows units", "fit the rows", "num_masks"},
                                   RowSplits(),
                                   LiveSteps()});
  const Attributes attributes = {
      {"cell",
       std::string("gru"),
       {"simple_rnn", "gru", "gru_reset_before", "lstm"},
       /*is_required=*/true},
      {"activation", std::string("tanh"), {"tanh", "relu", "linear"}, /*is_required=*/true},
      {"reverse", false},
      {"padded", false},
      {"num_masks", int64_t{0}}};
  return {name,
          operands,
          results,
          attributes,
          Types::kWideFloats,
          nullptr,
          SizesOf<SimpleRnn, Gru, GruResetBefore, Lstm>()};
}

}  // namespace

std::vector<OpSpec> Specs() {
  OpSpec forward = OverRows("CellScan",
                            {{"projected", kGates, kForEachGate},
                             {"recurrent_kernel", kWeights, kForEachGate},
                             {"bias", "biases gates units", kForEachGate}},
                            {{"y", kOutputs},
                             {"final_state", kStates},
                             {"gates", kGates, {}, /*reuses=*/"projected"},
                             {"memo", kMemo}});
  forward.attributes.push_back(
      {"kernel_gradient_type", std::string("same"), {"same", "float16", "bfloat16"}});
  return {forward, OverRows("CellScanGrad",
                            {{"gates", kGates, kForEachGate},
                             {"memo", kMemo, kForEachStep},
                             {"y", kOutputs, kForEachStep},
                             {"dy", kOutputs, kForEachStep},
                             {"d_final_state", kStates, kForEachRow},
                             {"transposed_kernel", kWeights, kForEachGate}},
                            {{"d_projected", kGates, {}, /*reuses=*/"gates"},
                             {"d_initial_state", kStates},
                             {"d_bias", "rows biases gates units"},
                             {"d_recurrent", "steps recurrent_gradients units"},
                             {"previous", kOutputs, {}, /*reuses=*/"dy"}})};
}

CellCall::CellCall(const Call& call)
    : kind(static_cast<Kind>(call.choice("cell"))),
      activation(static_cast<Activation>(call.choice("activation"))),
      is_gradient(call.Find("dy")),
      element_bytes(call.element().bytes),
      rows(call),
      units(call.sizes().Product("units")),
      gates(call.sizes().Product("gates")),
      states(call.sizes().Product("states")),
      biases(call.sizes().Product("biases")),
      stride(rows.reverse == is_gradient ? 1 : -1) {}

template <class T>
Arrays<T>::Arrays(const Call& call)
    : weights(call.data<T>(call.Find("dy") ? "transposed_kernel" : "recurrent_kernel")),
      mask(call.data<T>("mask")),
      initial_state(call.data<T>("initial_state")),
      projected(call.data<T>("projected")),
      bias(call.data<T>("bias")),
      dy(call.data<T>("dy")),
      d_final_state(call.data<T>("d_final_state")),
      y(call.data<T>("y")),
      gates(call.data<T>("gates")),
      memo(call.data<T>("memo")),
      final_state(call.data<T>("final_state")),
      d_projected(call.data<T>("d_projected")),
      d_recurrent(call.data<T>("d_recurrent")),
      previous(call.data<T>("previous")),
      d_initial_state(call.data<T>("d_initial_state")),
      d_bias(call.data<T>("d_bias")) {
  StepResult* next = step_results;
  const int64_t steps = call.sizes().Product("steps");
  for (const Bound<Result>& result : call.results()) {
    if (result.spec->shape.words.front().name != "steps") continue;
    *next++ = {static_cast<T*>(result.data), steps == 0 ? 0 : result.size() / steps};
  }
}

template struct Arrays<float>;
template struct Arrays<double>;

}  // namespace keras_scan::cell
