// DeviceKernel's part for a GPU. Every operand is in device memory.

#ifndef CC_OPS_GPU_DEVICE_H_
#define CC_OPS_GPU_DEVICE_H_

#include "cc/cuda/cuda.h"
#include "cc/ops/device_kernel.h"

namespace keras_scan {

// `kStreamOf` gives the cudaStream_t that TensorFlow orders a kernel's work on.
template <void* (*kStreamOf)(tensorflow::OpKernelContext*)>
struct Gpu {
  static constexpr auto WorkspaceBytes = cuda::WorkspaceBytes;

  static absl::Status Run(const Call& call, void* workspace, tensorflow::OpKernelContext* context) {
    const Error error = cuda::Launch(call, workspace, kStreamOf(context));
    return error ? absl::InternalError(*error) : absl::OkStatus();
  }
};

}  // namespace keras_scan

#endif  // CC_OPS_GPU_DEVICE_H_
