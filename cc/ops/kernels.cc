// Registers the OpKernels.

#include "cc/capi/plan.h"
#include "cc/ops/device_kernel.h"
#include "tensorflow/core/platform/threadpool.h"
#include "xla/stream_executor/stream.h"

namespace keras_scan {
namespace {

struct Cpu {
  static constexpr auto WorkspaceBytes = KerasScanCpuWorkspaceBytes;

  static absl::Status Run(KerasScanPlan* plan, void* const* buffers, void* workspace,
                          tensorflow::OpKernelContext* context) {
    const auto* pool = context->device()->tensorflow_cpu_worker_threads();
    const KerasScanThreads threads = ThreadsOf(*pool->workers, pool->num_threads);
    const KerasScanError error = KerasScanRunOnCpu(plan, buffers, workspace, &threads);
    return error ? absl::InvalidArgumentError(error) : absl::OkStatus();
  }
};

void* StreamOf(tensorflow::OpKernelContext* context) {
  return context->op_device_context()->stream()->platform_specific_handle().stream;
}

const bool kKernelsAreRegistered = [] {
  RegisterKernels<DeviceKernel<Cpu>>(tensorflow::DEVICE_CPU);
  if (KerasScanHasCuda()) RegisterKernels<DeviceKernel<Gpu<StreamOf>>>(tensorflow::DEVICE_GPU);
  return true;
}();

}  // namespace
}  // namespace keras_scan
