// The part of the CPU kernels that simd.cc defines for each SIMD target.

#ifndef CC_KERNELS_RECURRENCE_CPU_H_
#define CC_KERNELS_RECURRENCE_CPU_H_

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/recurrence/call.h"

namespace keras_scan::recurrence {

template <cpu::Simd kTarget>
void Run(const RecurrenceCall& call, void* workspace, const cpu::Threads& threads);

}  // namespace keras_scan::recurrence

#endif  // CC_KERNELS_RECURRENCE_CPU_H_
