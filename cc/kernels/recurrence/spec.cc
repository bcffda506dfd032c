// The linear recurrence h[t] = a[t] h[t-1] + b[t], with h = b where a segment opens and no state
// enters.
//
// A gradient op has the attributes of the op that gave h, and conjugates for complex numbers. `da`
// has the shape of `a`. If that broadcasts, it is summed from `db` as rounded.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cc/core/segmented_axis.h"
#include "cc/kernels/families.h"
#include "cc/kernels/recurrence/call.h"
#include "cc/kernels/scan/combiners.h"

namespace keras_scan::recurrence {

namespace {

// The call's types must be known, and it must not be empty.
std::optional<Broadcast> BroadcastOf(const Call& call) {
  return Broadcast::Between(*call.Find("a")->shape, *call.Find("h")->shape);
}

Error CheckGates(const Call& call) {
  if (call.element().bytes > 0 && call.Find("h")->size() > 0 && !BroadcastOf(call)) {
    return "a must have at most " + std::to_string(Broadcast::kMaxGroups) +
           " stretches of axes that are all kept or all repeated. Received: a.shape=" +
           ToString(call.Find("a")->shape);
  }
  return CheckOneSourceOfBoundaries(call);
}

OpSpec FirstVersion(std::string_view name, std::vector<Operand> operands,
                    std::vector<Result> results) {
  operands.insert(operands.begin(), {"a", kSteps});
  const OpSpec spec{name, operands, results, {}, Types::kFloats, CheckOneSourceOfBoundaries};
  return WithSegmentedAxis(WithInitialState(spec, /*may_be_wider=*/false));
}

// Its gates broadcast, they and its state may be wider than the data, and all may be complex.
OpSpec SecondVersion(std::string_view name, std::vector<Operand> operands,
                     std::vector<Result> results) {
  Operand gates{"a", kSteps, "have the data's rank, and broadcast to its shape"};
  gates.may_be_wider = gates.broadcasts = true;
  gates.own_type = "Tgate";
  operands.insert(operands.begin(), gates);
  const OpSpec spec{name, operands, results, {}, Types::kFloatsAndComplex, CheckGates};
  return WithSegmentedAxis(WithInitialState(spec, /*may_be_wider=*/true));
}

}  // namespace

std::vector<OpSpec> Specs() {
  const char *as_a = "have the shape of a", *as_h = "have the shape of h";
  const Result h{"h", kSteps, {}, /*reuses=*/"b"}, da{"da", kSteps, {}, {}, {}, /*like=*/"a"};
  const std::vector<Result> gradients = {
      da, {"db", kSteps, {}, /*reuses=*/"dh"}, InitialStateGradient()};
  return {
      FirstVersion("LinearRecurrence", {{"b", kSteps, as_a}}, {h}),
      FirstVersion("LinearRecurrenceGrad", {{"h", kSteps, as_a}, {"dh", kSteps, as_a}}, gradients),
      SecondVersion("LinearRecurrenceV2", {{"b", kSteps}}, {h}),
      SecondVersion("LinearRecurrenceGradV2", {{"h", kSteps}, {"dh", kSteps, as_h}}, gradients),
  };
}

RecurrenceCall::RecurrenceCall(const Call& call)
    : buffers(call), route(RouteOf(call)), states(call), da(call.Find("da")) {
  VisitType([&](auto zero) { job = Job::Of<Affine, decltype(zero)>(route); });
  if (!is_empty()) job.broadcast = *BroadcastOf(call);
}

}  // namespace keras_scan::recurrence
