#include "cc/core/segmented_axis.h"

#include <cstdint>

namespace keras_scan {

namespace {

constexpr char kStates[] = "outer... rows? inner...", kStateCount[] = "num_initial_states";

}  // namespace

OpSpec WithInitialState(OpSpec spec, bool may_be_wider) {
  spec.operands.push_back({"initial_state", kStates, "have one step for each row", kStateCount});
  spec.operands.back().may_be_wider = may_be_wider;
  spec.operands.back().own_type = may_be_wider ? "Tstate" : "";
  spec.attributes.push_back({kStateCount, int64_t{0}});
  return spec;
}

Result InitialStateGradient() {
  return {"d_initial_state", kStates, kStateCount, {}, {}, /*like=*/"initial_state"};
}

OpSpec WithSegmentedAxis(OpSpec spec) {
  spec.operands.insert(
      spec.operands.end(),
      {{"row_splits", "rows+1", "be a non-empty vector", "num_row_splits", Role::kRowSplits,
        "length"},
       {"segment_ids", "outer... length", "have the input's shape up to and including axis",
        "num_segment_ids", Role::kSegmentIds, "length"},
       {"live_length", "", "be a scalar", {}, Role::kLiveLength, "length"}});
  spec.attributes.insert(spec.attributes.end(), {Axis(),
                                                 {"reverse", false},
                                                 {"num_row_splits", int64_t{0}},
                                                 {"num_segment_ids", int64_t{0}}});
  return spec;
}

Error CheckOneSourceOfBoundaries(const Call& call) {
  if (!call.Find("row_splits") || !call.Find("segment_ids")) return {};
  return "A scan takes at most one of row_splits and segment_ids. Received: both";
}

Route RouteOf(const Call& call) {
  Boundaries boundaries;
  if (call.Find("row_splits")) boundaries = {Boundaries::kRowSplits, call.Indices("row_splits")};
  if (call.Find("segment_ids")) boundaries = {Boundaries::kSegmentIds, call.Indices("segment_ids")};
  boundaries.live_length = call.data<const int32_t>("live_length");
  Route route{call.ViewAround("length"), boundaries, call.attribute<bool>("reverse")};
  if (call.Find("initial_state")) route.state_end = Route::kStateAtFirst;
  return route;
}

StateBuffers::StateBuffers(const Call& call) {
  const Buffer* state = call.Find("initial_state");
  if (!state) return;
  initial = state->data;
  are_wider = state->element.bytes > call.element().bytes;
  if (const Buffer* result = call.Find("d_initial_state")) {
    gradient = result->data;
    gradient_bytes = result->bytes();
  }
}

}  // namespace keras_scan
