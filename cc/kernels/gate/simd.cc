// Compiled once for each SIMD target.

#include <cmath>

#include "cc/kernels/gate/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/lane_math.h"
#include "cc/cpu/vector_span.h"
#include "cc/kernels/gate/group.h"

namespace keras_scan::gate {
namespace {

template <class T>
struct InVectors {
  using V = cpu::HWY_NAMESPACE::Lanes<T>;

  template <class Visitor>
  KS_INLINE void ForEach(Visitor visit) const {
    cpu::HWY_NAMESPACE::ForEachVector<T>(width, visit);
  }

  KS_INLINE static T Total(V lanes) { return SumOfLanes(lanes); }

  int64_t width;
};

template <class T>
void RunSteps(const GateCall call, const Arrays<T> arrays, int64_t begin, int64_t end, T* sums) {
  using Channels = Group<T, InVectors<T>>;
  for (int64_t n = 0; n < call.groups; ++n) Channels(call, arrays, n, sums).ClearSums();
  for (int64_t step = begin; step < end; ++step) {
    for (int64_t n = 0; n < call.groups; ++n) {
      const Channels group(call, arrays, n, sums);
      call.is_gradient ? group.Backwards(step) : group.Forwards(step);
    }
  }
}

// Adds up one of the sums of all parts, in order.
template <class T>
void AddParts(const GateCall& call, const Arrays<T>& arrays, const T* sums, int64_t parts,
              int64_t index) {
  T* const result = index < call.channels() ? arrays.d_skip : arrays.d_scale;
  if (!result) return;
  double total = 0;
  for (int64_t part = 0; part < parts; ++part) total += sums[part * call.sums() + index];
  result[index % call.channels()] = total;
}

template <class T>
void RunParts(const GateCall& call, const Arrays<T>& arrays, int64_t parts, void* workspace,
              const cpu::Threads& threads) {
  T* const sums = static_cast<T*>(workspace);
  cpu::ParallelFor(threads, parts, [&](int64_t part) {
    RunSteps(call, arrays, call.steps * part / parts, call.steps * (part + 1) / parts,
             sums + part * call.sums());
  });
  for (int64_t i = 0; i < call.sums(); ++i) AddParts(call, arrays, sums, parts, i);
}

}  // namespace

template <cpu::Simd kTarget>
void Run(const GateCall& call, const Call& buffers, int64_t parts, void* workspace,
         const cpu::Threads& threads) {
  VisitArrays<Arrays>(
      buffers, [&](const auto& arrays) { RunParts(call, arrays, parts, workspace, threads); });
}

template void Run<cpu::Simd::KS_TARGET>(const GateCall&, const Call&, int64_t, void*,
                                        const cpu::Threads&);

}  // namespace keras_scan::gate

HWY_AFTER_NAMESPACE();
