// The part of the CPU kernels that simd.cc defines for each SIMD target.

#ifndef CC_KERNELS_CTC_CPU_H_
#define CC_KERNELS_CTC_CPU_H_

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/ctc/plan.h"

namespace keras_scan::ctc {

template <cpu::Simd kTarget>
void RunInVectors(const CtcCall& call, const Call& buffers, const Plan& plan, void* workspace,
                  const cpu::Threads& threads);

}  // namespace keras_scan::ctc

#endif  // CC_KERNELS_CTC_CPU_H_
