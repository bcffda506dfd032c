// The real GPU OpKernels over the emulator, on the CPU under the label "emulated_gpu".

#include "cc/ops/device_kernel.h"

namespace keras_scan {
namespace {

void* NoStream(tensorflow::OpKernelContext*) { return nullptr; }

const bool kRegistered = [] {
  RegisterKernels<DeviceKernel<Gpu<NoStream>>>(tensorflow::DEVICE_CPU, "emulated_gpu");
  return true;
}();

}  // namespace
}  // namespace keras_scan
