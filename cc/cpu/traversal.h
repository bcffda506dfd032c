// The CPU's traversal: walks pieces of segments with any pass of cc/core/passes.h.
// Included by target.cc alone, inside the code compiled for one SIMD target.

#ifndef CC_CPU_TRAVERSAL_H_
#define CC_CPU_TRAVERSAL_H_

#include "cc/cpu/packed_walker.h"
#include "cc/cpu/wide_walker.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Pass>
Kernel KernelFor(const Pass& pass, const View& view) {
  const bool packs = 2 * view.inner <= Walker<Pass>::kLanes;
  return {&pass, packs ? PackedWalker<Pass>::Walk : WideWalker<Pass>::Walk,
          Walker<Pass>::PrependCarry};
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_TRAVERSAL_H_
