#include "cc/kernels/recurrence/cpu.h"

#include <algorithm>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/device_scheduler.h"
#include "cc/cpu/memory.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::recurrence {

SumPlan::SumPlan(const Broadcast& broadcast) {
  const int64_t slab = broadcast.sources() / broadcast.slabs() * broadcast.repeats();
  span = RoundUp(cpu::kTaskElements, slab);
  copies = std::min(slab / cpu::kTaskElements, broadcast.repeats() / cpu::kMinSharesInASum);
  copies = std::clamp<int64_t>(copies, 1, cpu::kMaxCopiesOfSums);
}

size_t CpuWorkspaceBytes(const Call& given) {
  const RecurrenceCall call(given);
  const size_t for_pass = cpu::WorkspaceBytesFor(call.job);
  if (!call.sums_gates()) return for_pass;
  const int64_t sums = SumPlan(call.job.broadcast).copies * call.job.broadcast.sources();
  return std::max(for_pass, sums * call.sum_bytes());
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const RecurrenceCall call(given);
  cpu::Clear(threads, call.states.gradient, call.states.gradient_bytes);
  if (call.is_empty()) {
    if (call.da) cpu::Clear(threads, call.da->data, call.da->bytes());
    return;
  }
  cpu::WithTargetFor(call.route.view.size(), [&](auto target) {
    call.VisitType(
        [&](auto zero) { Run<decltype(target)::value, decltype(zero)>(call, workspace, threads); });
  });
}

}  // namespace keras_scan::recurrence
