// The linear recurrence h[t] = a[t] h[t-1] + b[t].

#include <cstdint>
#include <vector>

#include "cc/core/segmented_axis.h"
#include "cc/kernels/families.h"
#include "cc/kernels/recurrence/call.h"
#include "cc/kernels/scan/combiners.h"

namespace keras_scan::recurrence {

std::vector<OpSpec> Specs() {
  const char *states = "outer... rows? inner...", *count = "num_initial_states";
  const Operand initial_state{"initial_state", states, "have one step for each row", count};
  const Attributes attributes = {{count, int64_t{0}}};
  const char* as_a = "have the shape of a";
  return {
      WithSegmentedAxis({"LinearRecurrence",
                         {{"a", kSteps}, {"b", kSteps, as_a}, initial_state},
                         {{"h", kSteps, {}, /*reuses=*/"b"}},
                         attributes,
                         Types::kFloats,
                         CheckOneSourceOfBorders}),
      WithSegmentedAxis({"LinearRecurrenceGrad",
                         {{"a", kSteps}, {"h", kSteps, as_a}, {"dh", kSteps, as_a}, initial_state},
                         {{"da", kSteps, {}, /*reuses=*/"dh"},
                          {"db", kSteps},
                          {"d_initial_state", states, count}},
                         attributes,
                         Types::kFloats,
                         CheckOneSourceOfBorders}),
  };
}

RecurrenceCall::RecurrenceCall(const Call& call) : buffers(call), route(RouteOf(call)) {
  if (call.data<void>("initial_state")) route.state_end = Route::kStateAtFirst;
  job = VisitFloatType(call.element().type,
                       [&](auto zero) { return Job::Of<Affine, decltype(zero)>(route); });
  if (const Buffer* gradient = call.Find("d_initial_state")) {
    d_initial_state = gradient->data;
    d_initial_state_bytes = gradient->bytes();
  }
}

}  // namespace keras_scan::recurrence
