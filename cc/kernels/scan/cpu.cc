#include "cc/kernels/scan/cpu.h"

#include <cstring>

#include "cc/cpu/device_scheduler.h"
#include "cc/kernels/families.h"

namespace keras_scan::scan {

size_t CpuWorkspaceBytes(const Call& call) { return cpu::WorkspaceBytesFor(JobOf(ScanCall(call))); }

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const ScanCall call(given);
  if (call.states.gradient) std::memset(call.states.gradient, 0, call.states.gradient_bytes);
  if (call.route.view.size() == 0) return;
  cpu::WithTargetFor(call.route.view.size(),
                     [&](auto target) { Run<target>(call, workspace, threads); });
}

}  // namespace keras_scan::scan
