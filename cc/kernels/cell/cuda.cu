#include "cc/kernels/cell/cuda.cuh"
#include "cc/kernels/families.h"

namespace keras_scan::cell {
namespace {

// With no rows there is nothing to multiply, and the narrow path needs no workspace.
bool IsWide(const CellCall& call) {
  const int64_t weight_bytes = call.units * call.gates * call.units * call.element_bytes;
  return call.rows.count > 0 && weight_bytes > cuda::kNarrowCellBytes;
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) {
  const CellCall call(given);
  return IsWide(call) ? WideWorkspaceBytes(call) : 0;
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const CellCall call(given);
  if (call.units == 0) return;
  IsWide(call) ? LaunchWide(call, given, workspace, stream) : LaunchNarrow(call, given, stream);
}

}  // namespace keras_scan::cell
