// A call of the linear recurrence or its gradient, as its kernels see it.

#ifndef CC_KERNELS_RECURRENCE_CALL_H_
#define CC_KERNELS_RECURRENCE_CALL_H_

#include <type_traits>

#include "cc/core/call.h"
#include "cc/core/job.h"
#include "cc/core/route.h"
#include "cc/core/segmented_axis.h"

namespace keras_scan::recurrence {

struct RecurrenceCall {
  explicit RecurrenceCall(const Call& call);

  bool is_empty() const { return route.view.size() == 0; }
  bool gates_repeat() const { return job.broadcast.repeats() > 1; }
  // Whether the pass is followed by a sum for each gate, which takes over the workspace.
  bool sums_gates() const { return da && gates_repeat(); }
  size_t sum_bytes() const { return job.widths.aggregate_bytes / 2; }  // One field of two.

  // Calls `visit` with a zero of the elements' type.
  template <class Visitor>
  void VisitType(Visitor visit) const {
    VisitElement(buffers.element(), [&](auto zero) {
      if constexpr (!std::is_integral_v<decltype(zero)>) visit(zero);
    });
  }

  const Call& buffers;
  Route route;  // Of the forward recurrence, in a gradient too.
  StateBuffers states;
  const Buffer* da;  // Null unless it is a gradient.
  Job job;
};

}  // namespace keras_scan::recurrence

#endif  // CC_KERNELS_RECURRENCE_CALL_H_
