#include "cc/kernels/cell/cuda.cuh"
#include "cc/kernels/families.h"

namespace keras_scan::cell {
namespace {

bool IsEmpty(const CellCall& call) { return call.units == 0 || call.rows.count == 0; }

bool IsWide(const CellCall& call) {
  const int64_t weight_bytes = call.units * call.gates * call.units * call.element_bytes;
  return weight_bytes > cuda::kNarrowCellBytes ||
         WeightLayout(call).tiles > cuda::kNarrowCellThreads / cuda::kWarpSize;
}

// From [units, gates, units].
template <class T>
__global__ void PackWeights(const CellCall call, const T* weights, int64_t width, T* packed) {
  constexpr int kColumns = kTileBytes / sizeof(T);
  const int64_t i = cuda::ThreadIndex(), tile = i / kColumns / width, k = i / kColumns % width;
  const int64_t gate = tile * kColumns / width, column = tile * kColumns % width + i % kColumns;
  if (gate >= call.gates) return;
  const bool exists = k < call.units && column < call.units;
  packed[i] = exists ? weights[(k * call.gates + gate) * call.units + column] : 0;
}

template <class T>
void LaunchPacking(const CellCall& call, const Arrays<T>& arrays, void* packed,
                   cuda::Stream& stream) {
  const WeightLayout layout(call);
  stream.ForEach(PackWeights<T>, layout.bytes() / sizeof(T), call, arrays.weights, layout.width,
                 static_cast<T*>(packed));
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) {
  const CellCall call(given);
  if (IsEmpty(call)) return 0;
  return IsWide(call) ? WideWorkspaceBytes(call) : WeightLayout(call).bytes();
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const CellCall call(given);
  if (IsEmpty(call)) {
    for (const Buffer& result : given.results()) stream.Clear(result.data, result.bytes());
    return;
  }
  VisitArrays<Arrays>(given,
                      [&](const auto& arrays) { LaunchPacking(call, arrays, workspace, stream); });
  (IsWide(call) ? LaunchWide : LaunchNarrow)(call, given, workspace, stream);
}

}  // namespace keras_scan::cell
