#include "cc/ops/gpu_device.h"
#include "xla/stream_executor/stream.h"

namespace keras_scan {
namespace {

void* StreamOf(tensorflow::OpKernelContext* context) {
  return context->op_device_context()->stream()->platform_specific_handle().stream;
}

KS_REGISTER_KERNELS(Device(tensorflow::DEVICE_GPU), DeviceKernel<Gpu<StreamOf>>);

}  // namespace
}  // namespace keras_scan
