// Compiled once for each SIMD target.

#include "cc/kernels/scan/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/device_scan.h"
#include "cc/kernels/scan/recipes.h"

namespace keras_scan::scan {

template <cpu::Simd kTarget>
void Run(const ScanCall& call, void* workspace, const cpu::Threads& threads) {
  VisitElement(call.element, [&](auto zero) {
    VisitRecipe<decltype(zero)>(call, [&](const Job& job, auto passes) {
      cpu::HWY_NAMESPACE::PassRunner run(job, workspace, threads);
      passes(run);
    });
  });
}

template void Run<cpu::Simd::KS_TARGET>(const ScanCall&, void*, const cpu::Threads&);

}  // namespace keras_scan::scan

HWY_AFTER_NAMESPACE();
