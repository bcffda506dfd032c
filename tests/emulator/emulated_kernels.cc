// The real GPU OpKernels over the emulator, on the CPU under the label "emulated_gpu".

#include "cc/ops/gpu_device.h"

namespace keras_scan {
namespace {

void* NoStream(tensorflow::OpKernelContext*) { return nullptr; }

KS_REGISTER_KERNELS(Device(tensorflow::DEVICE_CPU).Label("emulated_gpu"),
                    DeviceKernel<Gpu<NoStream>>);

}  // namespace
}  // namespace keras_scan
