// What holds for the CUDA kernels, emulated or not.

#include "cc/cuda/device_plan.h"
#include "cc/kernels/devices.h"
#include "tests/cc/device.h"

namespace keras_scan::device {
namespace {

constexpr int64_t TileOf(int arrays) {
  return cuda::kThreads * cuda::RunSteps(arrays * sizeof(float), Widths{});
}

}  // namespace

const double kSumPrecision = 2e-6;
const std::vector<int64_t> kTileSizes = {TileOf(1), TileOf(2), TileOf(3)};
const bool kReportsBadIndices = false;

size_t WorkspaceBytes(const Call& call) { return cuda::WorkspaceBytes(call); }

}  // namespace keras_scan::device
