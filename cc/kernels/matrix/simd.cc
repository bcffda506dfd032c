// Compiled once for each SIMD target.

#include "cc/kernels/matrix/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/kernels/matrix/cpu_block.h"

namespace keras_scan::matrix {
namespace {

template <class Name, class T>
void RunTasks(const MatrixCall& call, const Plan& plan, const Arrays<T>& arrays, void* workspace,
              int64_t worker, std::atomic<int64_t>& next_task) {
  using Tile = HWY_NAMESPACE::Tile<T>;
  Walk<Name, Tile, HWY_NAMESPACE::BlockOf<Name, T>> walk(call, plan, arrays, Tile{call.keys},
                                                         static_cast<T*>(workspace), worker);
  for (int64_t task; (task = next_task++) < plan.tasks;) {
    call.is_gradient ? walk.template Run<true>(task) : walk.template Run<false>(task);
  }
}

}  // namespace

template <cpu::Simd kTarget>
void Work(const MatrixCall& call, const Call& buffers, const Plan& plan, void* workspace,
          int64_t worker, std::atomic<int64_t>& next_task) {
  VisitRule(call, buffers, [&](auto name, const auto& arrays) {
    RunTasks<decltype(name)>(call, plan, arrays, workspace, worker, next_task);
  });
}

template void Work<cpu::Simd::KS_TARGET>(const MatrixCall&, const Call&, const Plan&, void*,
                                         int64_t, std::atomic<int64_t>&);

}  // namespace keras_scan::matrix

HWY_AFTER_NAMESPACE();
