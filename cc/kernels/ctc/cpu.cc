#include "cc/kernels/ctc/cpu.h"

#include <algorithm>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::ctc {
namespace {

constexpr int64_t kMaxParts = 64;

// A step costs about as much as this many labels, however few it has.
constexpr int64_t kLabelsInAStep = 32;

int64_t Work(const CtcCall& call) {
  return call.rows.steps * (std::min(call.width, call.rows.steps) + kLabelsInAStep);
}

Plan PlanOf(const CtcCall& call) {
  const int64_t parts = std::clamp<int64_t>(Work(call) / cpu::kTaskElements, 1, kMaxParts);
  return {call, parts, cpu::kLanesOfTeam<float>};
}

}  // namespace

size_t CpuWorkspaceBytes(const Call& given) { return PlanOf(CtcCall(given)).end; }

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const CtcCall call(given);
  cpu::WithTargetFor(Work(call) + call.rows.steps * call.classes, [&](auto target) {
    RunInVectors<target>(call, given, PlanOf(call), workspace, threads);
  });
}

}  // namespace keras_scan::ctc
