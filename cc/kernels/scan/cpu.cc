#include "cc/kernels/scan/cpu.h"

#include "cc/cpu/built_targets.h"
#include "cc/cpu/device_scheduler.h"
#include "cc/cpu/memory.h"
#include "cc/kernels/families.h"

namespace keras_scan::scan {

size_t CpuWorkspaceBytes(const Call& call) { return cpu::WorkspaceBytesFor(JobOf(ScanCall(call))); }

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const ScanCall call(given);
  cpu::Clear(threads, call.states.gradient, call.states.gradient_bytes);
  if (call.route.view.size() == 0) return;
  cpu::WithTargetFor(call.route.view.size(), [&](auto target) {
    VisitElement(call.element, [&](auto zero) {
      Run<decltype(target)::value, decltype(zero)>(call, workspace, threads);
    });
  });
}

}  // namespace keras_scan::scan
