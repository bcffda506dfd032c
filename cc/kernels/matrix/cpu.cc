#include "cc/kernels/matrix/cpu.h"

#include <algorithm>
#include <functional>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/memory.h"
#include "cc/cpu/tuning.h"
#include "cc/kernels/families.h"

namespace keras_scan::matrix {
namespace {

constexpr Appetite kAppetite{cpu::kEnoughMatrixTasks, cpu::kMaxMatrixThreads, 64};

template <class T>
void Add(const Addends<T>& addends, const cpu::Threads& threads) {
  cpu::InParts(threads, addends.size, cpu::kTaskElements, [&](int64_t begin, int64_t end) {
    for (int64_t n = 0; n < addends.count; ++n) {
      const T* terms = addends.first + n * addends.stride;
      std::transform(terms + begin, terms + end, addends.result + begin, addends.result + begin,
                     std::plus<T>());
    }
  });
}

}  // namespace

size_t CpuWorkspaceBytes(const Call& given) {
  const MatrixCall call(given);
  if (call.has_no_state()) return 0;
  return kTileBytes + Plan(call, given, kAppetite).size() * call.element_bytes;
}

void RunOnCpu(const Call& given, void* workspace, const cpu::Threads& threads) {
  const MatrixCall call(given);
  ClearResults(call, given,
               [&](void* memory, size_t bytes) { cpu::Clear(threads, memory, bytes); });
  if (call.has_no_state()) return;

  const Plan plan(call, given, kAppetite);
  char* const aligned = cpu::Aligned(workspace, kTileBytes);
  void* const copies = aligned + plan.copies_start * call.element_bytes;
  cpu::Clear(threads, copies, plan.copies * plan.copy_size() * call.element_bytes);

  const int64_t elements =
      (call.rows.steps + call.rows.count) * call.groups * call.heads * call.keys * call.values;
  const int64_t workers =
      std::min({plan.workers, int64_t{threads.count}, 1 + elements / cpu::kMinTaskStateElements});
  std::atomic<int64_t> next_task = 0;
  cpu::WithTargetFor(elements, [&](auto target) {
    cpu::ParallelFor(threads, workers, [&](int64_t worker) {
      Work<target>(call, given, plan, aligned, worker, next_task);
    });
  });

  const auto add = [&](const auto& addends) { Add(addends, threads); };
  call.element_bytes == 8
      ? ForEachAddends(call, given, plan, reinterpret_cast<double*>(aligned), add)
      : ForEachAddends(call, given, plan, reinterpret_cast<float*>(aligned), add);
}

}  // namespace keras_scan::matrix
