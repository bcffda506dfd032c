// The CPU kernels, which compile side by side in a file for each kind of element and SIMD target.

#ifndef CC_KERNELS_RECURRENCE_SIMD_H_
#define CC_KERNELS_RECURRENCE_SIMD_H_

#include "cc/kernels/recurrence/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/device_scan.h"
#include "cc/kernels/recurrence/cpu_gate_sums.h"
#include "cc/kernels/recurrence/recipes.h"

namespace keras_scan::recurrence {

template <cpu::Simd kTarget, class T>
void Run(const RecurrenceCall& call, void* workspace, const cpu::Threads& threads) {
  cpu::HWY_NAMESPACE::PassRunner run(call.job, workspace, threads);
  // Looking for the end of a window would cost narrow steps a tenth of their time.
  RunRecipe<T, /*kHasPlainFloat32=*/true>(call, run, [&](const auto& shares) {
    cpu::HWY_NAMESPACE::GateSums(shares, call, workspace).Run(threads);
  });
}

}  // namespace keras_scan::recurrence

HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_RECURRENCE_SIMD_H_
