// The CPU kernels, which compile side by side in a file for each kind of element and SIMD target.

#ifndef CC_KERNELS_SCAN_SIMD_H_
#define CC_KERNELS_SCAN_SIMD_H_

#include "cc/kernels/scan/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/device_scan.h"
#include "cc/kernels/scan/recipes.h"

namespace keras_scan::scan {

template <cpu::Simd kTarget, class T>
void Run(const ScanCall& call, void* workspace, const cpu::Threads& threads) {
  VisitRecipe<T>(call, [&](const Job& job, auto passes) {
    cpu::HWY_NAMESPACE::PassRunner run(job, workspace, threads);
    passes(run);
  });
}

}  // namespace keras_scan::scan

HWY_AFTER_NAMESPACE();

#endif  // CC_KERNELS_SCAN_SIMD_H_
