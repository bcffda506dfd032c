// The part of the CPU kernels that simd.h defines for each SIMD target and element.

#ifndef CC_KERNELS_RECURRENCE_CPU_H_
#define CC_KERNELS_RECURRENCE_CPU_H_

#include <cstdint>

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/recurrence/call.h"

namespace keras_scan::recurrence {

// How the shares of gates that repeat are summed. Each task takes a range of elements. Tasks that
// meet the same gates add to different copies of the sums, and those are added up at the end. The
// cuts depend on the shapes alone, so the thread count changes no bit.
struct SumPlan {
  explicit SumPlan(const Broadcast& broadcast);

  int64_t span;    // Elements in a row that share no gate with others. They make `copies` tasks.
  int64_t copies;  // Of the sums.
};

template <cpu::Simd kTarget, class T>
void Run(const RecurrenceCall& call, void* workspace, const cpu::Threads& threads);

}  // namespace keras_scan::recurrence

#endif  // CC_KERNELS_RECURRENCE_CPU_H_
