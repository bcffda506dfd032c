#include "cc/cuda/stream.cuh"
#include "cc/kernels/devices.h"
#include "cc/kernels/families.h"
#include "cc/kernels/specs.h"

namespace keras_scan::cuda {

namespace {

struct Launcher {
  size_t (*workspace_bytes)(const Call&);
  void (*launch)(const Call&, void*, Stream&);
};

#define KS_LAUNCHER(family) {family::CudaWorkspaceBytes, family::LaunchOnCuda},
constexpr Launcher kLaunchers[] = {KS_FOR_EACH_FAMILY(KS_LAUNCHER)};

}  // namespace

bool IsBuilt() { return true; }

size_t WorkspaceBytes(const Call& call) {
  return kLaunchers[FamilyOf(call.spec())].workspace_bytes(call);
}

Error Launch(const Call& call, void* workspace, void* cuda_stream) {
  Stream stream(cuda_stream);
  kLaunchers[FamilyOf(call.spec())].launch(call, workspace, stream);
  return stream.error();
}

}  // namespace keras_scan::cuda
