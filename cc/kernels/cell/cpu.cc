#include "cc/kernels/cell/cpu.h"

#include <algorithm>
#include <numeric>

#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::cell {
namespace {

using cpu::kMaxVectorBytes;

int64_t BytesOfUnits(const CellCall& call) {
  return RoundUp(call.units * (call.is_double ? 8 : 4), kMaxVectorBytes);
}

// One more vector in each slot, and in each strip of weights, spreads them over the cache's sets.
int64_t SlotBytes(const CellCall& call) {
  const int64_t totals = call.is_gradient ? call.biases * call.gates : 0;
  return (call.slot_size() + totals) * BytesOfUnits(call) + kMaxVectorBytes;
}

int64_t PackedBytes(const CellCall& call) {
  return call.gates * (call.units + 1) * BytesOfUnits(call);
}

int64_t MultiplyAdds(const CellCall& call) {
  return call.steps * call.gates * call.units * call.units;
}

}  // namespace

Plan::Plan(const CellCall& call, void* workspace, int threads) : slot_bytes(SlotBytes(call)) {
  const auto length = [&](int64_t row) { return call.Start(row).steps_left; };
  std::vector<int64_t> order(call.rows);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto a, auto b) { return length(a) > length(b); });

  const int64_t worthwhile = 1 + MultiplyAdds(call) / cpu::kMinTaskMultiplyAdds;
  tasks.resize(std::min({int64_t{threads}, worthwhile, call.rows, cpu::kMaxCellTasks}));
  for (const int64_t row : order) {
    Task& lightest = *std::min_element(tasks.begin(), tasks.end(),
                                       [](auto& a, auto& b) { return a.steps < b.steps; });
    lightest.rows.push_back(row);
    lightest.steps += length(row) + 1;  // Even an empty row has states to copy.
  }

  packed_weights = static_cast<char*>(workspace);
  packed_weights += -reinterpret_cast<uintptr_t>(workspace) % kMaxVectorBytes;
  char* free_memory = packed_weights + PackedBytes(call);
  for (Task& task : tasks) {
    // With more slots, the short rows would end early and leave the longest to run alone.
    const int64_t busy = CeilDiv(task.steps, length(task.rows.front()) + 1);
    task.slots = std::min<int64_t>({RoundUp(busy, cpu::kProductRows), cpu::kMaxCellSlots,
                                    static_cast<int64_t>(task.rows.size())});
    task.memory = free_memory;
    free_memory += task.slots * slot_bytes;
  }
}

size_t CpuWorkspaceBytes(const Call& given) {
  const CellCall call(given);
  const int64_t slots = std::min(call.rows, cpu::kMaxCellTasks * cpu::kMaxCellSlots);
  return kMaxVectorBytes + PackedBytes(call) + slots * SlotBytes(call);
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const CellCall call(given);
  if (call.units == 0) return;
  const Plan plan(call, workspace, threads.count);
  cpu::WithTargetFor(MultiplyAdds(call),
                     [&](auto target) { Run<target>(call, given, plan, threads); });
}

}  // namespace keras_scan::cell
