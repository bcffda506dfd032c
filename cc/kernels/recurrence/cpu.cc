#include "cc/kernels/recurrence/cpu.h"

#include <cstring>

#include "cc/cpu/device_scheduler.h"
#include "cc/kernels/families.h"

namespace keras_scan::recurrence {

size_t CpuWorkspaceBytes(const Call& call) {
  return cpu::WorkspaceBytesFor(RecurrenceCall(call).job);
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const RecurrenceCall call(given);
  if (call.d_initial_state) std::memset(call.d_initial_state, 0, call.d_initial_state_bytes);
  if (call.route.view.size() == 0) return;
  cpu::WithTargetFor(call.route.view.size(),
                     [&](auto target) { Run<target>(call, workspace, threads); });
}

}  // namespace keras_scan::recurrence
