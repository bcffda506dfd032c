// What holds for the CUDA kernels, emulated or not.

#include "cc/cuda/device_plan.h"
#include "cc/kernels/devices.h"
#include "tests/cc/device.h"

namespace keras_scan::device {
namespace {

template <int (*kRunSteps)(int, const Widths&)>
constexpr int64_t TileOf(int arrays) {
  return cuda::kThreads * kRunSteps(arrays * sizeof(float), Widths{});
}

}  // namespace

const double kSumPrecision = 2e-6;
// The second half are those of a GPU with little shared memory.
const std::vector<int64_t> kTileSizes = {TileOf<cuda::LongRun>(1),  TileOf<cuda::LongRun>(2),
                                         TileOf<cuda::LongRun>(3),  TileOf<cuda::ShortRun>(1),
                                         TileOf<cuda::ShortRun>(2), TileOf<cuda::ShortRun>(3)};
const bool kReportsBadIndices = false;

size_t WorkspaceBytes(const Call& call) { return cuda::WorkspaceBytes(call); }

}  // namespace keras_scan::device
