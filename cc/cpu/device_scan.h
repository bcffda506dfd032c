// The CPU's traversal: walks pieces of segments with any pass of cc/core/passes.h.
// Included by target.cc alone, inside the code compiled for one SIMD target.

#ifndef CC_CPU_DEVICE_SCAN_H_
#define CC_CPU_DEVICE_SCAN_H_

#include "cc/cpu/task_walker_narrow.h"
#include "cc/cpu/task_walker_wide.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
Kernel KernelFor(const Pass& pass, const View& view) {
  const bool packs = 2 * view.inner <= Walker<Pass>::kLanes;
  return {&pass, packs ? NarrowWalker<Pass>::Walk : WideWalker<Pass>::Walk,
          Walker<Pass>::PrependCarry};
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_DEVICE_SCAN_H_
