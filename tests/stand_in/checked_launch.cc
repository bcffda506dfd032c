// Takes the place of cc/cuda, whose static CUDA runtime cannot start on the stand-in. It computes
// nothing, and fails unless a call's stream, context and memory all belong to one GPU.

#include <cstdint>
#include <vector>

#include "cc/cuda/cuda.h"
#include "tests/stand_in/machine.h"

namespace keras_scan::cuda {
namespace {

std::vector<const void*> Operands(const ScanCall& call) {
  return {call.x,
          call.gates,
          call.initial,
          call.y,
          call.dy,
          call.result,
          call.d_gates,
          call.d_initial,
          call.borders.values.data,
          call.borders.live_length};
}

std::vector<const void*> Operands(const SelectCall& call) {
  return {call.input, call.result, call.indices.data};
}

std::string Name(const ScanCall& call) {
  return call.combiner == CombinerKind::kRecurrence ? "LinearRecurrence" : "Scan";
}

std::string Name(const SelectCall&) { return "SelectChannels"; }

}  // namespace

size_t WorkspaceBytes(const Call&) { return 16; }

Error Launch(const Call& call, void* workspace, void* cuda_stream) {
  if (cuda_stream == nullptr) return "The launch is on the default stream.";
  const auto& stream = *static_cast<const stand_in::Stream*>(cuda_stream);
  if (stream.gpu != stand_in::CurrentGpu()) return "The context is not that of the stream.";
  if (stand_in::GpuThatHolds(workspace) != stream.gpu) return "The workspace is not on the GPU.";
  if (reinterpret_cast<uintptr_t>(workspace) % 16 != 0) return "The workspace is not aligned.";

  return std::visit(
      [&](const auto& call) -> Error {
        for (const void* operand : Operands(call)) {
          if (operand && stand_in::GpuThatHolds(operand) != stream.gpu) {
            return "An operand is not on the stream's GPU.";
          }
        }
        stand_in::RecordLaunch("KerasScan>" + Name(call) + (call.gradient ? "Grad" : ""), &stream);
        return {};
      },
      call);
}

}  // namespace keras_scan::cuda
