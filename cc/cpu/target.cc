// Compiled once for each SIMD target, with KS_TARGET naming the Target that it defines.

#include "cc/cpu/target.h"

// Whatever holds no vectors is included first, so that it is compiled for every CPU.
#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "cc/core/call.h"
#include "cc/core/route.h"
#include "cc/cpu/device_scheduler.h"
#include "cc/cpu/tuning.h"
#include "hwy/highway.h"

// From here on, functions may use the target's instructions. Those of cc/core are templates on this
// target's own types, so the linker cannot mix them up with another's.
HWY_BEFORE_NAMESPACE();

#include "cc/core/recipes.h"
#include "cc/cpu/device_scan.h"
#include "cc/cpu/selection.h"

namespace keras_scan::cpu::HWY_NAMESPACE {
namespace {

void Scan(const ScanCall& call, void* workspace, const Threads& threads) {
  const Scheduler scheduler(call);
  auto run = [&](const auto& pass, const Route& route) {
    void* links = static_cast<char*>(workspace) + call.scratch_bytes();
    scheduler.Run(KernelFor(pass, call.view), route, links, threads);
  };
  VisitType(call.type, [&](auto zero) { ForEachPass<decltype(zero)>(call, workspace, run); });
}

}  // namespace
}  // namespace keras_scan::cpu::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

namespace keras_scan::cpu {

const Target KS_TARGET = {hwy::TargetName(HWY_TARGET), HWY_TARGET, HWY_NAMESPACE::Scan,
                          HWY_NAMESPACE::SelectSlices};

}  // namespace keras_scan::cpu
