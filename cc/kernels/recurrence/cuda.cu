#include <algorithm>

#include "cc/cuda/device_launch.cuh"
#include "cc/kernels/families.h"
#include "cc/kernels/recurrence/cuda_gate_sums.cuh"
#include "cc/kernels/recurrence/recipes.h"

namespace keras_scan::recurrence {

size_t CudaWorkspaceBytes(const Call& given) {
  const RecurrenceCall call(given);
  const size_t for_pass = cuda::WorkspaceBytesFor(call.job);
  if (!call.sums_gates()) return for_pass;
  const int64_t sums = cuda::SumPlan(call.job.broadcast).copies * call.job.broadcast.sources();
  return std::max(for_pass, sums * call.sum_bytes());
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const RecurrenceCall call(given);
  stream.Clear(call.states.gradient, call.states.gradient_bytes);
  if (call.is_empty()) {
    if (call.da) stream.Clear(call.da->data, call.da->bytes());
    return;
  }
  cuda::PassLauncher launch(call.job, workspace, stream);
  const auto sum = [&](const auto& shares) {
    cuda::LaunchGateSums(shares, call, workspace, stream);
  };
  call.VisitType(
      [&](auto zero) { RunRecipe<decltype(zero), /*kHasPlainFloat32=*/false>(call, launch, sum); });
}

}  // namespace keras_scan::recurrence
