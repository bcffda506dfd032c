#include "cc/cuda/device_plan.h"
#include "cc/kernels/families.h"
#include "cc/kernels/scan/call.h"

namespace keras_scan::scan {

// Defined in cuda.cuh.
template <class T>
void Launch(const ScanCall& call, void* workspace, cuda::Stream& stream);

size_t CudaWorkspaceBytes(const Call& call) {
  return cuda::WorkspaceBytesFor(JobOf(ScanCall(call)));
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const ScanCall call(given);
  if (call.route.view.size() == 0) return;
  VisitType(call.type, [&](auto zero) { Launch<decltype(zero)>(call, workspace, stream); });
}

}  // namespace keras_scan::scan
