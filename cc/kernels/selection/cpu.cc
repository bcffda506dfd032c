#include "cc/kernels/selection/cpu.h"

#include <algorithm>

#include "cc/cpu/threads.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::selection {

size_t CpuWorkspaceBytes(const Call& given) {
  const SelectCall call(given);
  return call.result_size() == 0 ? 0 : ChannelMap::WorkspaceBytes(call);
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const SelectCall call(given);
  if (call.result_size() == 0) return;
  const ChannelMap map(call, workspace);
  const int64_t channels = call.result_channels(), slices = call.view.outer * channels;
  int64_t task_slices = CeilDiv(cpu::kTaskElements, call.view.inner);
  if (task_slices > channels) task_slices = RoundUp(task_slices, channels);
  cpu::WithTargetFor(call.result_size(), [&](auto target) {
    const auto select = SelectSlices<target>;
    cpu::ParallelFor(threads, CeilDiv(slices, task_slices), [&](int64_t task) {
      select(call, map, task * task_slices, std::min(slices, (task + 1) * task_slices));
    });
  });
}

}  // namespace keras_scan::selection
