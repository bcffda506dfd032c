// Takes the place of the CUDA kernels, whose static CUDA runtime cannot start on the stand-in. It
// computes nothing, and fails unless a call's stream, context and memory all belong to one GPU.
//
// A trial gets the CPU kernels' results, unless KERAS_SCAN_TEST_BROKEN_OP names its op.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "cc/cpu/threads.h"
#include "cc/kernels/devices.h"
#include "tests/stand_in/machine.h"

namespace keras_scan::cuda {

bool IsBuilt() { return true; }

size_t WorkspaceBytes(const Call&) { return 16; }

Error Launch(const Call& call, void* workspace, void* cuda_stream) {
  if (cuda_stream == nullptr) return "The launch is on the default stream.";
  const auto& stream = *static_cast<const stand_in::Stream*>(cuda_stream);
  if (stream.gpu != stand_in::CurrentGpu()) return "The context is not that of the stream.";
  if (stand_in::GpuThatHolds(workspace) != stream.gpu) return "The workspace is not on the GPU.";
  if (reinterpret_cast<uintptr_t>(workspace) % 16 != 0) return "The workspace is not aligned.";

  const auto is_elsewhere = [&](const Buffer& buffer) {
    return buffer.size() > 0 && stand_in::GpuThatHolds(buffer.data) != stream.gpu;
  };
  if (std::any_of(call.operands().begin(), call.operands().end(), is_elsewhere) ||
      std::any_of(call.results().begin(), call.results().end(), is_elsewhere)) {
    return "An operand is not on the stream's GPU.";
  }
  stand_in::RecordLaunch("KerasScan>" + std::string(call.spec().name), &stream);
  return {};
}

Error CurrentGpu(int& gpu) {
  gpu = stand_in::CurrentGpu();
  return gpu == stand_in::kHost ? "The thread has no context." : Error();
}

Error KindOf(int /*gpu*/, std::string& kind) {
  kind = "Stand-in (sm_90)";
  return {};
}

std::optional<Failure> RunFromHost(const Call& call, int gpu) {
  stand_in::Record("tried KerasScan>" + std::string(call.spec().name) + " " + std::to_string(gpu));
  const char* broken = std::getenv("KERAS_SCAN_TEST_BROKEN_OP");
  if (broken && call.spec().name == broken) return {};
  std::vector<char> workspace(cpu::WorkspaceBytes(call));
  if (Error error = cpu::Run(call, workspace.data(), {})) return {{Failure::kRefused, *error}};
  return {};
}

}  // namespace keras_scan::cuda
