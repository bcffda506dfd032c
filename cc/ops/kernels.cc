// Registers the OpKernels.

#include <utility>

#include "cc/cpu/threads.h"
#include "cc/ops/device_kernel.h"
#include "cc/trial/verdict.h"
#include "tensorflow/core/platform/threadpool.h"
#include "xla/stream_executor/stream.h"

namespace keras_scan {
namespace {

struct Cpu {
  static constexpr auto WorkspaceBytes = cpu::WorkspaceBytes;

  static absl::Status Run(const Call& call, void* workspace, tensorflow::OpKernelContext* context) {
    const auto* pool = context->device()->tensorflow_cpu_worker_threads();
    const auto schedule = [pool](auto task) { pool->workers->Schedule(std::move(task)); };
    return ToStatus(cpu::Run(call, workspace, {pool->num_threads, schedule}));
  }
};

void* StreamOf(tensorflow::OpKernelContext* context) {
  return context->op_device_context()->stream()->platform_specific_handle().stream;
}

struct TriedGpu : Gpu<StreamOf> {
  static absl::Status Run(const Call& call, void* workspace, tensorflow::OpKernelContext* context) {
    const Error verdict = trial::VerdictOnLaunch(call.spec());
    return verdict ? absl::InternalError(*verdict) : Gpu::Run(call, workspace, context);
  }
};

const bool kKernelsAreRegistered = [] {
  RegisterKernels<DeviceKernel<Cpu>>(tensorflow::DEVICE_CPU);
  if (cuda::IsBuilt()) RegisterKernels<DeviceKernel<TriedGpu>>(tensorflow::DEVICE_GPU);
  return true;
}();

}  // namespace
}  // namespace keras_scan
