#include "cc/cuda/device_launch.cuh"
#include "cc/kernels/families.h"
#include "cc/kernels/recurrence/recipes.h"

namespace keras_scan::recurrence {

size_t CudaWorkspaceBytes(const Call& call) {
  return cuda::WorkspaceBytesFor(RecurrenceCall(call).job);
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const RecurrenceCall call(given);
  stream.Clear(call.d_initial_state, call.d_initial_state_bytes);
  if (call.route.view.size() == 0) return;
  cuda::PassLauncher launch(call.job, workspace, stream);
  RunPass(call, launch);
}

}  // namespace keras_scan::recurrence
