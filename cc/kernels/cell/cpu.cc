#include "cc/kernels/cell/cpu.h"

#include <algorithm>
#include <numeric>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/memory.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::cell {
namespace {

using cpu::kMaxVectorBytes;

int64_t BytesOfUnits(const CellCall& call) {
  return RoundUp(call.units * call.element_bytes, kMaxVectorBytes);
}

// One more vector in each seat, and in each strip of weights, spreads them over the cache's sets.
int64_t SeatBytes(const CellCall& call) {
  return call.seat_size() * BytesOfUnits(call) + kMaxVectorBytes;
}

int64_t PackedBytes(const CellCall& call) {
  return call.gates * (call.units + 1) * BytesOfUnits(call);
}

int64_t MultiplyAdds(const CellCall& call) {
  return call.rows.steps * call.gates * call.units * call.units;
}

}  // namespace

Plan::Plan(const CellCall& call, void* workspace, int threads)
    : seat_bytes(SeatBytes(call)),
      rows_(static_cast<int64_t*>(workspace)),
      row_count_(call.rows.count) {
  const auto length = [&](int64_t row) { return call.Start(row).steps_left; };
  std::iota(rows_, rows_ + row_count_, 0);
  std::sort(rows_, rows_ + row_count_, [&](auto a, auto b) { return length(a) > length(b); });

  const int64_t worthwhile = 1 + MultiplyAdds(call) / cpu::kMinTaskMultiplyAdds;
  tasks = std::min({int64_t{threads}, worthwhile, call.rows.count, cpu::kMaxCellTasks});
  const int64_t parts = call.gates * call.units * call.units / cpu::kMinCrewMultiplyAdds;
  crew_size = std::min({int64_t{threads}, worthwhile, std::max<int64_t>(parts, 1),
                        tasks == 1 ? cpu::kMaxCrewSize : 1});
  seats = 0;
  if (tasks > 0) {
    // With more seats, the short rows would end early and leave the longest to run alone.
    const int64_t longest = std::max<int64_t>(length(rows_[0]), 1);
    const int64_t busy =
        std::max(CeilDiv(call.rows.used_steps(), tasks * longest), cpu::kProductRows);
    const int64_t turns = CeilDiv(busy, cpu::kMaxCellSeats);  // Rows of one length take even turns.
    seats = std::min(CeilDiv(busy, turns), CeilDiv(call.rows.count, tasks));
  }
  next_ = tasks * seats;

  packed_weights = cpu::Aligned(rows_ + row_count_, kMaxVectorBytes);
  seat_memory_ = packed_weights + PackedBytes(call);
}

std::optional<int64_t> Plan::NextRow(int64_t task, int64_t taken) {
  // The first rows are dealt, or the first task to start would take all the longest.
  const int64_t rank = taken < seats ? task + taken * tasks : next_++;
  return rank < row_count_ ? std::optional(rows_[rank]) : std::nullopt;
}

size_t CpuWorkspaceBytes(const Call& given) {
  const CellCall call(given);
  // Rounding each task's share up adds fewer seats than there are rows.
  const int64_t seats = std::min(2 * call.rows.count, cpu::kMaxCellTasks * cpu::kMaxCellSeats);
  return call.rows.count * sizeof(int64_t) + kMaxVectorBytes + PackedBytes(call) +
         seats * SeatBytes(call);
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const CellCall call(given);
  if (call.units == 0) return;
  Plan plan(call, workspace, threads.count);
  cpu::WithTargetFor(MultiplyAdds(call),
                     [&](auto target) { Run<target>(call, given, plan, threads); });
}

}  // namespace keras_scan::cell
