// Which pass a call consists of.

#ifndef CC_KERNELS_RECURRENCE_RECIPES_H_
#define CC_KERNELS_RECURRENCE_RECIPES_H_

#include "cc/kernels/recurrence/call.h"
#include "cc/kernels/recurrence/passes.h"

namespace keras_scan::recurrence {

// Calls run(pass, route) for a call that is not empty.
template <class Runner>
void RunPass(const RecurrenceCall& call, Runner& run) {
  VisitFloatType(call.buffers.element().type, [&](auto zero) {
    using T = decltype(zero);
    const auto array = [&](const char* name) { return call.buffers.template data<T>(name); };
    const T *a = array("a"), *initial = array("initial_state");
    if (!call.buffers.Find("dh")) {
      return run(RecurrencePass<T>{{}, a, array("b"), initial, array("h")}, call.route);
    }
    run(RecurrenceGradientPass<T>{{},
                                  a,
                                  array("h"),
                                  array("dh"),
                                  initial,
                                  array("da"),
                                  array("db"),
                                  array("d_initial_state")},
        call.route.Backwards());
  });
}

}  // namespace keras_scan::recurrence

#endif  // CC_KERNELS_RECURRENCE_RECIPES_H_
