// Compiled once for each SIMD target.

#include "cc/kernels/cell/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/kernels/cell/cpu_batch.h"

namespace keras_scan::cell {
namespace {

namespace simd = cpu::HWY_NAMESPACE;

template <class Pass, class T>
void RunPass(const CellCall& call, const Arrays<T>& arrays, Plan& plan,
             const cpu::Threads& threads) {
  simd::Strips<T> weights[Lstm::kGates];
  T* free_memory = reinterpret_cast<T*>(plan.packed_weights);
  for (int gate = 0; gate < call.gates; ++gate) {
    weights[gate] = {arrays.weights + gate * call.units, call.units, call.units,
                     call.gates * call.units};
    if (call.rows.steps >= cpu::kMinStepsToPack || !weights[gate].has_whole_strips()) {
      free_memory = weights[gate].PackInto(free_memory);
    }
  }
  cpu::ParallelFor(threads, plan.tasks, [&](int64_t task) {
    cpu::Crew::Gather(threads, plan.crew_size, [&](cpu::Crew& crew) {
      HWY_NAMESPACE::Batch<Pass, T>(call, arrays, weights, plan, task, crew).Run();
    });
  });
  for (const auto [data, width] : arrays.step_results) {
    std::fill(data + call.rows.used_steps() * width, data + call.rows.steps * width, 0);
  }
}

}  // namespace

template <cpu::Simd kTarget>
void Run(const CellCall& call, const Call& buffers, Plan& plan, const cpu::Threads& threads) {
  VisitPass(call, buffers, [&](auto pass, const auto& arrays) {
    RunPass<decltype(pass)>(call, arrays, plan, threads);
  });
}

template void Run<cpu::Simd::KS_TARGET>(const CellCall&, const Call&, Plan&, const cpu::Threads&);

}  // namespace keras_scan::cell

HWY_AFTER_NAMESPACE();
