// What a call consists of.

#ifndef CC_KERNELS_RECURRENCE_RECIPES_H_
#define CC_KERNELS_RECURRENCE_RECIPES_H_

#include <type_traits>

#include "cc/kernels/recurrence/call.h"
#include "cc/kernels/recurrence/passes.h"

namespace keras_scan::recurrence {

template <class T, class G, class Gates, class Runner, class Summer>
void RunWithGates(const RecurrenceCall& call, const Gates& a, Runner& run, Summer sum) {
  const auto array = [&](const char* name) { return call.buffers.template data<T>(name); };
  const States<T> initial{call.states.initial, call.states.are_wider};
  if (!call.da) {
    return run(RecurrencePass<T, G, Gates>{{}, a, array("b"), array("h"), initial}, call.route);
  }
  const States<T> d_initial{call.states.gradient, call.states.are_wider};
  RecurrenceGradientPass<T, G, Gates> pass{{}, a, array("dh"), array("db"), initial, d_initial};
  const GateShares<T, G> shares{array("h"), array("db"), initial, static_cast<G*>(call.da->data)};
  if (!call.sums_gates()) pass.h = shares.h, pass.da = shares.da;
  run(pass, call.route.Backwards());
  if (call.sums_gates()) sum(shares);
}

// Calls run(pass, route), and then perhaps sum(gate_shares), for a call that is not empty.
// With kHasPlainFloat32, float32 gates that do not repeat get kernels of their own.
template <class T, bool kHasPlainFloat32, class Runner, class Summer>
void RunRecipe(const RecurrenceCall& call, Runner& run, Summer sum) {
  const auto with_gates_like = [&](auto gate) {
    using G = decltype(gate);
    const G* a = call.buffers.template data<G>("a");
    if constexpr (kHasPlainFloat32 && std::is_same_v<T, float>) {
      if (!call.gates_repeat()) return RunWithGates<T, G>(call, a, run, sum);
    }
    const Broadcast* broadcast = call.gates_repeat() ? &call.job.broadcast : nullptr;
    RunWithGates<T, G>(call, Broadcasted<G>{a, broadcast}, run, sum);
  };
  const bool gates_are_wider = call.buffers.Find("a")->element.bytes > static_cast<int>(sizeof(T));
  gates_are_wider ? with_gates_like(Widened<T>{}) : with_gates_like(T{});
}

}  // namespace keras_scan::recurrence

#endif  // CC_KERNELS_RECURRENCE_RECIPES_H_
