#include "cc/kernels/selection/cpu.h"

#include "cc/cpu/built_targets.h"
#include "cc/kernels/families.h"

namespace keras_scan::selection {

size_t CpuWorkspaceBytes(const Call& given) {
  const SelectionCall call(given);
  return call.result_size() == 0 ? 0 : ChannelMap::WorkspaceBytes(call);
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const SelectionCall call(given);
  if (call.result_size() == 0) return;
  const ChannelMap map(call, workspace);
  cpu::WithTargetFor(call.result_size(), [&](auto target) { Run<target>(call, map, threads); });
}

}  // namespace keras_scan::selection
