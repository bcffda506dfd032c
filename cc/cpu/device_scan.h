// The CPU's traversal: runs any pass, with the walker that suits the width of its steps.
// Included after simd_begin.h.

#ifndef CC_CPU_DEVICE_SCAN_H_
#define CC_CPU_DEVICE_SCAN_H_

#include "cc/cpu/task_walker_narrow.h"
#include "cc/cpu/task_walker_wide.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// Runs the passes of a job that is not empty, one after the other.
class PassRunner {
 public:
  PassRunner(const Job& job, void* workspace, const Threads& threads)
      : job_(job),
        scheduler_(job, threads.count),
        workspace_(static_cast<char*>(workspace)),
        threads_(threads) {}

  void* scratch_array(int index) const { return workspace_ + index * job_.scratch_array_bytes(); }

  template <class Pass>
  void operator()(const Pass& pass, const Route& route) const {
    using V = LanesFor<typename Pass::Combiner, typename Pass::Element>;
    const bool is_narrow = route.view.inner <= PartOf<V>::kCount;
    const Kernel kernel =
        is_narrow ? NarrowWalker<Pass>::KernelFor(pass) : WideWalker<Pass>::KernelFor(pass);
    scheduler_.Run(kernel, route, workspace_ + job_.scratch_bytes(), threads_);
  }

 private:
  const Job& job_;
  const Scheduler scheduler_;
  char* workspace_;
  const Threads& threads_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_DEVICE_SCAN_H_
