#include <algorithm>
#include <vector>

#include "cc/kernels/devices.h"
#include "tests/cc/device.h"
#include "tests/emulator/emulator.h"

namespace keras_scan::device {

void Configure(int variant, int schedule, int64_t tile_size) {
  const auto small_tiles = kTileSizes.begin() + kTileSizes.size() / 2;
  const bool is_t4 =
      tile_size > 0 ? std::count(small_tiles, kTileSizes.end(), tile_size) : variant % 2;
  emulator::Model model = is_t4 ? emulator::kT4 : emulator::kH100;
  if (variant % 4 >= 2) model.multiprocessors = 4;  // So that even a few rows share a block.
  emulator::SetModel(model);
  constexpr int kResidentBlocks[] = {3, 1, 6, 2, 10};
  emulator::SetSchedule(schedule, kResidentBlocks[schedule % 5]);
}

Error Run(const Call& call) {
  std::vector<char> workspace(cuda::WorkspaceBytes(call), 0x55);
  return cuda::Launch(call, workspace.data(), nullptr);
}

}  // namespace keras_scan::device
