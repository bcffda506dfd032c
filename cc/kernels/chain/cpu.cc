#include "cc/kernels/chain/cpu.h"

#include <algorithm>
#include <functional>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/memory.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::chain {
namespace {

// A step costs about as much as this many moves, however few tags it has.
constexpr int64_t kMovesInAStep = 512;

// Those whose tables, or sums, repay a thread.
constexpr int64_t kMovesInATask = 4096;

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

// Calls work(begin, end) on whole strips of the tags, so that no two tasks share a cache line.
template <class Work>
void InStrips(const Plan& plan, const cpu::Threads& threads, Work work) {
  const int64_t tags = CeilDiv(kMovesInATask, std::max<int64_t>(plan.width, 1));
  cpu::InParts(threads, plan.width, RoundUp(tags, plan.moves.lanes), work);
}

template <class T>
void FillTables(const ChainCall& call, const Plan& plan, const Arrays<T>& arrays, void* workspace,
                const cpu::Threads& threads) {
  const Tables<T> tables(plan, workspace);
  InStrips(plan, threads, [&](int64_t begin, int64_t end) {
    for (int64_t tag = begin; tag < end; ++tag) tables.Fill(call, plan, arrays, tag);
  });
}

template <class T>
void AddParts(const ChainCall& call, const Plan& plan, const Arrays<T>& arrays, double* sums,
              const cpu::Threads& threads) {
  InStrips(plan, threads, [&](int64_t begin, int64_t end) {
    const int64_t first = plan.sums.At(0, begin), last = plan.sums.At(0, end);
    std::fill(sums + first, sums + last, 0);
    for (int64_t part = 1; part <= plan.parts; ++part) {
      const double* const own = sums + part * plan.sums.size();
      std::transform(own + first, own + last, sums + first, sums + first, std::plus());
    }
    for (int64_t tag = begin; tag < std::min(end, call.tags); ++tag) {
      GiveSums(call, plan, arrays, sums, tag);
    }
  });
}

}  // namespace

size_t CpuWorkspaceBytes(const Call& given) { return PlanOf(ChainCall(given)).end; }

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const ChainCall call(given);
  const Plan plan = PlanOf(call);
  ClearResults(call, given,
               [&](void* memory, size_t bytes) { cpu::Clear(threads, memory, bytes); });
  VisitArrays<Arrays>(given, [&](const auto& arrays) {
    if (call.rows.used_steps() > 0) FillTables(call, plan, arrays, workspace, threads);
    cpu::WithTargetFor(
        Work(call), [&](auto target) { WalkParts<target>(call, given, plan, workspace, threads); });
    if (call.kind == Kind::kGradient)
      AddParts(call, plan, arrays, At<double>(workspace, 0), threads);
  });
}

}  // namespace keras_scan::chain
