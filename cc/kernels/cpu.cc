#include "cc/cpu/checks.h"
#include "cc/cpu/simd.h"
#include "cc/kernels/devices.h"
#include "cc/kernels/families.h"
#include "cc/kernels/specs.h"

namespace keras_scan::cpu {

namespace {

struct Launcher {
  size_t (*workspace_bytes)(const Call&);
  void (*run)(const Call&, void*, const Threads&);
};

#define KS_LAUNCHER(family) {family::CpuWorkspaceBytes, family::RunOnCpu},
constexpr Launcher kLaunchers[] = {KS_FOR_EACH_FAMILY(KS_LAUNCHER)};

}  // namespace

size_t WorkspaceBytes(const Call& call) {
  return kLaunchers[FamilyOf(call.spec())].workspace_bytes(call);
}

Error Run(const Call& call, void* workspace, const Threads& threads) {
  if (Error error = CheckTargets()) return error;
  if (Error error = CheckPositions(call, threads)) return error;
  kLaunchers[FamilyOf(call.spec())].run(call, workspace, threads);
  return {};
}

}  // namespace keras_scan::cpu
