// The CUDA kernels on a real GPU.

#include "cc/kernels/devices.h"
#include "tests/cc/device.h"

namespace keras_scan::device {

void Configure(int /*variant*/, int /*schedule*/, int64_t /*tile_size*/) {}

Error Run(const Call& call) {
  const auto failure = cuda::RunFromHost(call, /*gpu=*/0);
  return failure ? failure->cause : Error();
}

}  // namespace keras_scan::device
