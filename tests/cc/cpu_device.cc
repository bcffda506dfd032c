#include <thread>
#include <vector>

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/devices.h"
#include "tests/cc/device.h"

namespace keras_scan::device {
namespace {

int thread_count = 1;

}  // namespace

const double kSumPrecision = 2e-7;
const std::vector<int64_t> kTileSizes = {32 * 1024};
const bool kReportsBadIndices = true;

void Configure(int variant, int schedule, int64_t /*tile_size*/) {
  const auto& targets = cpu::SupportedTargets();
  cpu::UseTarget(cpu::NameOf(targets[variant % targets.size()]));
  constexpr int kThreadCounts[] = {1, 2, 7};
  thread_count = kThreadCounts[schedule % 3];
}

size_t WorkspaceBytes(const Call& call) { return cpu::WorkspaceBytes(call); }

Error Run(const Call& call) {
  std::vector<char> workspace(cpu::WorkspaceBytes(call), 0x55);
  std::vector<std::thread> helpers;
  const auto schedule = [&](auto task) { helpers.emplace_back(task); };
  const Error error = cpu::Run(call, workspace.data(), {thread_count, schedule});
  for (std::thread& helper : helpers) helper.join();
  return error;
}

}  // namespace keras_scan::device
