#include <functional>
#include <memory>
#include <utility>

#include "cc/capi/planned_call.h"
#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/devices.h"

namespace keras_scan::capi {
namespace {

using Task = std::function<void()>;

void RunAndFree(void* task) { (*std::unique_ptr<Task>(static_cast<Task*>(task)))(); }

}  // namespace

extern "C" {

size_t KerasScanCpuWorkspaceBytes(const KerasScanPlan* plan) {
  return cpu::WorkspaceBytes(CallOf(plan));
}

KerasScanError KerasScanRunOnCpu(KerasScanPlan* plan, void* const* buffers, void* workspace,
                                 const KerasScanThreads* threads) {
  const auto schedule = [threads](Task task) {
    threads->schedule(threads->pool, RunAndFree, new Task(std::move(task)));
  };
  return Report(cpu::Run(Placed(plan, buffers), workspace, {threads->count, schedule}));
}

KerasScanError KerasScanProbeCpu() { return Report(cpu::CheckTargets()); }

const char* KerasScanSimdTarget(unsigned index) {
  const auto& targets = cpu::SupportedTargets();
  return index < targets.size() ? cpu::NameOf(targets[index]) : nullptr;
}

const char* KerasScanCurrentSimdTarget() {
  return cpu::SupportedTargets().empty() ? nullptr : cpu::NameOf(cpu::CurrentTarget());
}

bool KerasScanUseSimdTarget(const char* name) { return cpu::UseTarget(name); }

}  // extern "C"
}  // namespace keras_scan::capi
