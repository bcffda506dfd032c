// A warp takes one group of a part of the steps, and each of its threads every 32nd channel.

#include <algorithm>

#include "cc/cuda/lane_number.cuh"
#include "cc/cuda/stream.cuh"
#include "cc/cuda/warp_scan.cuh"
#include "cc/kernels/families.h"
#include "cc/kernels/gate/group.h"

namespace keras_scan::gate {
namespace {

template <class T>
struct InAWarp {
  using V = cuda::Number<T>;

  struct Channel {
    KS_IN_KERNEL V Load(const T* group) const { return V(group[number]); }
    KS_IN_KERNEL void Store(T* group, V value) const { group[number] = value.value; }
    KS_IN_KERNEL V Own(V value) const { return value; }

    int64_t number;
  };

  template <class Visitor>
  KS_IN_KERNEL void ForEach(Visitor visit) const {
    for (int64_t n = cuda::Lane(); n < width; n += cuda::kWarpSize) visit(Channel{n});
  }

  KS_IN_KERNEL static T Total(V own) {
    T total = own.value;
    KS_UNROLL for (int distance = 1; distance < cuda::kWarpSize; distance *= 2) {
      total += __shfl_xor_sync(cuda::kAllLanes, total, distance);
    }
    return total;
  }

  int64_t width;
};

template <class T, bool kIsGradient>
__global__ void GateGroups(const GateCall call, const Arrays<T> arrays, int64_t parts, T* sums) {
  const int64_t warp = cuda::ThreadIndex() / cuda::kWarpSize, part = warp / call.groups;
  if (part >= parts) return;
  const Group<T, InAWarp<T>> group(call, arrays, warp % call.groups, sums + part * call.sums());
  if constexpr (kIsGradient) group.ClearSums();
  for (int64_t step = part; step < call.steps; step += parts) {
    kIsGradient ? group.Backwards(step) : group.Forwards(step);
  }
}

template <class T>
__global__ void AddGatedParts(const GateCall call, const Arrays<T> arrays, int64_t parts,
                              const T* sums) {
  if (cuda::ThreadIndex() < call.sums()) AddParts(call, arrays, sums, parts, cuda::ThreadIndex());
}

// Sums take memory, so a call that has them gets only enough parts to fill the GPU.
int64_t Parts(const GateCall& call) {
  if (!call.has_sums || call.groups == 0) return call.steps;
  const int64_t enough = cuda::kSummingThreads / cuda::kWarpSize / call.groups;
  return std::clamp<int64_t>(std::min(enough, call.steps / cuda::kGatedSteps), 1,
                             cuda::kMaxCopiesOfSums);
}

template <class T>
void Launch(const GateCall& call, const Arrays<T>& arrays, void* workspace, cuda::Stream& stream) {
  T* const sums = static_cast<T*>(workspace);
  const int64_t parts = Parts(call);
  stream.ForEach(call.is_gradient ? GateGroups<T, true> : GateGroups<T, false>,
                 parts * call.groups * cuda::kWarpSize, call, arrays, parts, sums);
  stream.ForEach(AddGatedParts<T>, call.sums(), call, arrays, parts, sums);
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) {
  const GateCall call(given);
  return call.WorkspaceBytes(Parts(call));
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const GateCall call(given);
  if (call.channels() == 0) return;
  VisitArrays<Arrays>(given, [&](const auto& arrays) { Launch(call, arrays, workspace, stream); });
}

}  // namespace keras_scan::gate
