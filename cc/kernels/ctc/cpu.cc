#include "cc/kernels/ctc/cpu.h"

#include <algorithm>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::ctc {
namespace {

constexpr int64_t kMaxParts = 64;

// A step costs about as much as so many labels, however few it has, and a label as so many classes.
constexpr int64_t kLabelsInAStep = 32, kClassesInALabel = 4;

int64_t Work(const CtcCall& call) {
  const int64_t labels = std::min(call.width, call.rows.steps);
  return call.rows.steps * (labels + kLabelsInAStep + call.classes / kClassesInALabel);
}

Plan PlanOf(const CtcCall& call) {
  const int64_t parts = std::clamp<int64_t>(Work(call) / cpu::kTaskElements, 1, kMaxParts);
  return {call, parts, cpu::kLanesOfTeam<float>};
}

}  // namespace

size_t CpuWorkspaceBytes(const Call& given) { return PlanOf(CtcCall(given)).end; }

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const CtcCall call(given);
  cpu::WithTargetFor(Work(call), [&](auto target) {
    RunInVectors<target>(call, given, PlanOf(call), workspace, threads);
  });
}

}  // namespace keras_scan::ctc
