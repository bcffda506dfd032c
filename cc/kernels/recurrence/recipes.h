// What a call consists of.

#ifndef CC_KERNELS_RECURRENCE_RECIPES_H_
#define CC_KERNELS_RECURRENCE_RECIPES_H_

#include "cc/kernels/recurrence/call.h"
#include "cc/kernels/recurrence/passes.h"

namespace keras_scan::recurrence {

// Calls run(pass, route), and then perhaps sum(gate_shares), for a call that is not empty.
template <class Runner, class Summer>
void RunRecipe(const RecurrenceCall& call, Runner& run, Summer sum) {
  call.VisitTypes([&](auto zero, auto gate) {
    using T = decltype(zero);
    using G = decltype(gate);
    const auto array = [&](const char* name) { return call.buffers.template data<T>(name); };
    const Broadcasted<G> a{call.buffers.template data<G>("a"),
                           call.gates_repeat() ? &call.job.broadcast : nullptr};
    const States<T> initial{call.states.initial, call.states.are_wider};
    if (!call.da) {
      return run(RecurrencePass<T, G>{{}, a, array("b"), array("h"), initial}, call.route);
    }
    const States<T> d_initial{call.states.gradient, call.states.are_wider};
    RecurrenceGradientPass<T, G> pass{{}, a, array("dh"), array("db"), initial, d_initial};
    const GateShares<T, G> shares{array("h"), array("db"), initial, static_cast<G*>(call.da->data)};
    if (!call.sums_gates()) pass.h = shares.h, pass.da = shares.da;
    run(pass, call.route.Backwards());
    if (call.sums_gates()) sum(shares);
  });
}

}  // namespace keras_scan::recurrence

#endif  // CC_KERNELS_RECURRENCE_RECIPES_H_
