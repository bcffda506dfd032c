#include <utility>

#include "cc/cpu/cpu.h"
#include "cc/ops/device_kernel.h"
#include "tensorflow/core/platform/threadpool.h"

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

KS_REGISTER_KERNELS(Device(tensorflow::DEVICE_CPU), DeviceKernel<Cpu>);

}  // namespace
}  // namespace keras_scan
