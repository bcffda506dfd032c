#include "cc/cuda/device_plan.h"
#include "cc/cuda/stream.cuh"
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
  stream.Clear(call.states.gradient, call.states.gradient_bytes);
  if (call.route.view.size() == 0) return;
  VisitElement(call.element, [&](auto zero) { Launch<decltype(zero)>(call, workspace, stream); });
}

}  // namespace keras_scan::scan
