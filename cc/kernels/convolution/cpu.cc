#include "cc/kernels/convolution/cpu.h"

#include <algorithm>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::convolution {
namespace {

int64_t Parts(const ConvolutionCall& call) {
  const int64_t steps = call.rows.steps;
  const int64_t worthwhile = std::min(steps * call.channels / cpu::kTaskElements,
                                      steps / (cpu::kMinSharesInASum * (call.reach + 1)));
  return std::clamp<int64_t>(worthwhile, 1, cpu::kMaxCopiesOfSums);
}

}  // namespace

size_t CpuWorkspaceBytes(const Call& given) {
  const ConvolutionCall call(given);
  return call.is_gradient && call.channels > 0 ? Parts(call) * call.sums() * call.element_bytes : 0;
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const ConvolutionCall call(given);
  if (call.channels == 0) return;
  cpu::WithTargetFor(call.rows.steps * call.channels, [&](auto target) {
    Run<target>(call, given, Parts(call), workspace, threads);
  });
}

}  // namespace keras_scan::convolution
