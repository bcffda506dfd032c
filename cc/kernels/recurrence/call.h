// A call of LinearRecurrence or LinearRecurrenceGrad, as its kernels see it.

#ifndef CC_KERNELS_RECURRENCE_CALL_H_
#define CC_KERNELS_RECURRENCE_CALL_H_

#include <cstddef>

#include "cc/core/call.h"
#include "cc/core/job.h"
#include "cc/core/route.h"

namespace keras_scan::recurrence {

struct RecurrenceCall {
  explicit RecurrenceCall(const Call& call);

  const Call& buffers;
  Route route;  // Of the forward recurrence, in a gradient too.
  Job job;
  // Empty rows write no gradient for their state, so this is cleared first.
  void* d_initial_state = nullptr;
  size_t d_initial_state_bytes = 0;
};

}  // namespace keras_scan::recurrence

#endif  // CC_KERNELS_RECURRENCE_CALL_H_
