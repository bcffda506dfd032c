#include <vector>

#include "cc/kernels/devices.h"
#include "tests/cc/device.h"
#include "tests/emulator/emulator.h"

namespace keras_scan::device {

void Configure(int /*variant*/, int schedule) {
  constexpr int kResidentBlocks[] = {3, 1, 6, 2, 10};
  emulator::SetSchedule(schedule, kResidentBlocks[schedule % 5]);
}

Error Run(const Call& call) {
  std::vector<char> workspace(cuda::WorkspaceBytes(call), 0x55);
  return cuda::Launch(call, workspace.data(), nullptr);
}

}  // namespace keras_scan::device
