#include "cc/kernels/chain/cpu.h"

#include <algorithm>
#include <cstring>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::chain {
namespace {

// A step costs about as much as this many moves, however few tags it has.
constexpr int64_t kMovesInAStep = 512;

int64_t Work(const ChainCall& call) {
  return call.tags == 0 ? 0 : call.rows.steps * (call.tags * call.tags + kMovesInAStep);
}

// The parts' sums take no more room than the scores do, nor much time beside their steps.
Plan PlanOf(const ChainCall& call) {
  int64_t parts = Work(call) / cpu::kTaskElements;
  if (call.kind == Kind::kGradient) parts = std::min(parts, call.rows.steps / (call.tags + 1));
  return {call, std::clamp<int64_t>(parts, 1, cpu::kMaxCopiesOfSums),
          call.element_bytes == 8 ? cpu::kLanesOfTeam<double> : cpu::kLanesOfTeam<float>};
}

template <class T>
void FillTables(const ChainCall& call, const Plan& plan, const Arrays<T>& arrays, void* workspace) {
  const Tables<T> tables(plan, workspace);
  for (int64_t tag = 0; tag < plan.width; ++tag) tables.Fill(call, plan, arrays, tag);
}

template <class T>
void AddParts(const ChainCall& call, const Plan& plan, const Arrays<T>& arrays, double* sums) {
  const int64_t size = plan.sums.size();
  std::fill_n(sums, size, 0);
  for (int64_t part = 1; part <= plan.parts; ++part) {
    for (int64_t i = 0; i < size; ++i) sums[i] += sums[part * size + i];
  }
  for (int64_t tag = 0; tag < call.tags; ++tag) GiveSums(call, plan, arrays, sums, tag);
}

}  // namespace

size_t CpuWorkspaceBytes(const Call& given) { return PlanOf(ChainCall(given)).end; }

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const ChainCall call(given);
  const Plan plan = PlanOf(call);
  ClearResults(call, given, [](void* memory, size_t bytes) {
    if (bytes > 0) std::memset(memory, 0, bytes);
  });
  VisitArrays<Arrays>(given, [&](const auto& arrays) {
    FillTables(call, plan, arrays, workspace);
    cpu::WithTargetFor(
        Work(call), [&](auto target) { WalkParts<target>(call, given, plan, workspace, threads); });
    if (call.kind == Kind::kGradient) AddParts(call, plan, arrays, At<double>(workspace, 0));
  });
}

}  // namespace keras_scan::chain
