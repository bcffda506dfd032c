// One launch takes the steps' softmaxes, and in the next a block walks each part.

#include <algorithm>
#include <cmath>

#include "cc/cuda/block_team.cuh"
#include "cc/cuda/stream.cuh"
#include "cc/kernels/ctc/walk.h"
#include "cc/kernels/families.h"

namespace keras_scan::ctc {
namespace {

// Enough blocks to fill a GPU.
constexpr int64_t kMaxParts = 1024, kMaxSoftmaxBlocks = 16 * 1024;

template <class T>
struct Team : cuda::BlockTeam<T> {
  using V = cuda::Number<T>;

  static KS_IN_KERNEL V Round(V x) { return V(std::rint(x.value)); }
  static KS_IN_KERNEL V ExpNearZero(V x) { return Exp(x); }
  static KS_IN_KERNEL V ExpOfLog(V x) { return Exp(x); }
  static KS_IN_KERNEL V PowerOfTwo(V k) { return Exp2(Larger(k, V(kLowest<T>))); }

  static KS_IN_KERNEL V Split(V x, V& k) {
    int power;
    const T half = std::frexp(x.value, &power);
    k = V(power - 1);
    return V(2 * half);
  }

  // The first label of each class adds up the shares of all, in order, and so needs no atomics.
  static KS_IN_KERNEL void Link(const Repeats& repeats) {
    const int64_t* const classes = repeats.classes;
    Team::ForEachIndex(repeats.count, [&](int64_t i) KS_INLINE_LAMBDA {
      int64_t before = i - 1, next = i + 1;
      while (before >= 0 && classes[before] != classes[i]) --before;
      while (next < repeats.count && classes[next] != classes[i]) ++next;
      repeats.is_first[i] = before < 0, repeats.next_alike[i] = next;
    });
  }

  static KS_IN_KERNEL void AddByClass(const Repeats& repeats, const T* shares, T scale, T* to) {
    Team::ForEachIndex(repeats.count, [&](int64_t first) KS_INLINE_LAMBDA {
      if (!repeats.is_first[first]) return;
      T sum = 0;
      for (int64_t i = first; i < repeats.count; i = repeats.next_alike[i]) sum += shares[i];
      to[repeats.classes[first]] += sum * scale;
    });
  }
};

template <class T>
__global__ void TakeSoftmaxes(const CtcCall call, const Plan plan, const Arrays<T> arrays,
                              void* workspace) {
  for (int64_t step = blockIdx.x; step < call.rows.steps; step += gridDim.x) {
    TakeSoftmax<Team<T>>(call, plan, arrays, workspace, step);
  }
}

template <Kind kKind, class T>
__global__ void __launch_bounds__(cuda::kThreads, 1)
    WalkLabels(const CtcCall call, const Plan plan, const Arrays<T> arrays, void* workspace) {
  Walk<kKind, T, Team>(call, plan, arrays, workspace, blockIdx.x).Run();
}

Plan PlanOf(const CtcCall& call) { return {call, kMaxParts, cuda::kWarpSize}; }

template <class T>
void Launch(const CtcCall& call, const Arrays<T>& arrays, void* workspace, cuda::Stream& stream) {
  const Plan plan = PlanOf(call);
  stream.LaunchBlocksOf({cuda::ThreadsOfTeam(call.classes)}, TakeSoftmaxes<T>,
                        std::min(call.rows.steps, kMaxSoftmaxBlocks), call, plan, arrays,
                        workspace);
  call.VisitKind([&](auto kind) {
    stream.LaunchBlocksOf({cuda::ThreadsOfTeam(call.width + 1)},
                          WalkLabels<decltype(kind)::value, T>, plan.parts, call, plan, arrays,
                          workspace);
  });
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) { return PlanOf(CtcCall(given)).end; }

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const CtcCall call(given);
  VisitArrays<Arrays>(given, [&](const auto& arrays) { Launch(call, arrays, workspace, stream); });
}

}  // namespace keras_scan::ctc
