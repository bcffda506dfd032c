#include "cc/capi/planned_call.h"
#include "cc/kernels/devices.h"
#include "cc/kernels/specs.h"
#include "cc/trial/verdict.h"

namespace keras_scan::capi {
extern "C" {

size_t KerasScanCudaWorkspaceBytes(const KerasScanPlan* plan) {
  return cuda::WorkspaceBytes(CallOf(plan));
}

KerasScanError KerasScanLaunchOnCuda(KerasScanPlan* plan, void* const* buffers, void* workspace,
                                     void* stream) {
  const Call& call = Placed(plan, buffers);
  const Error verdict = trial::VerdictOnLaunch(call.spec());
  return Report(verdict ? verdict : cuda::Launch(call, workspace, stream));
}

bool KerasScanHasCuda() { return cuda::IsBuilt(); }

KerasScanError KerasScanProbeGpu(const char* op, int gpu) {
  const OpSpec* spec = FindSpec(op);
  return spec ? Report(trial::Verdict(*spec, gpu)) : ReportUnknownOp(op);
}

}  // extern "C"
}  // namespace keras_scan::capi
