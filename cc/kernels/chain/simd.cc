// Compiled once for each SIMD target.

#include <cmath>

#include "cc/kernels/chain/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/lane_math.h"
#include "cc/cpu/vector_span.h"
#include "cc/kernels/chain/walk.h"

namespace keras_scan::chain {
namespace {

namespace simd = cpu::HWY_NAMESPACE;

// One thread is a whole team.
template <class T>
struct InVectors {
  using V = simd::Lanes<T>;
  static constexpr int kLanes = kLanesOfStrip<T>;

  struct Tags {
    KS_INLINE V Load(const T* array) const {
      return count >= V::kCount ? simd::LoadLanes<V, true>(array + first, 0)
                                : simd::LoadLanes<V, false>(array + first, count);
    }
    KS_INLINE void Store(T* array, V value) const {
      count >= V::kCount ? Set(array, value) : simd::StoreLanes<false>(value, array + first, count);
    }
    KS_INLINE V Get(const T* padded) const { return simd::LoadLanes<V, true>(padded + first, 0); }
    KS_INLINE void Set(T* padded, V value) const {
      simd::StoreLanes<true>(value, padded + first, 0);
    }
    KS_INLINE T* Column(T* matrix, const Strips& strips) const {
      return matrix + (first - first % kLanes) * (strips.depth - 1);
    }

    int64_t first, count;  // The second reaches to the last tag.
  };

  template <class Visitor>
  KS_INLINE void ForEach(Visitor visit) const {
    for (int64_t first = 0; first < tags; first += V::kCount) visit(Tags{first, tags - first});
  }
  template <class Visitor>
  KS_INLINE static void ForEachIndex(int64_t count, Visitor visit) {
    for (int64_t i = 0; i < count; ++i) visit(i);
  }

  KS_INLINE static T Sum(V lanes) { return SumOfLanes(lanes); }
  KS_INLINE static T Max(V lanes) { return simd::hn::ReduceMax(typename V::Tag(), lanes.raw); }
  KS_INLINE static void Sync() {}
  KS_INLINE static bool Leads() { return true; }

  int64_t tags;
};

// Copies, which no store can be taken to change.
template <Kind kKind, class T>
void WalkPart(const ChainCall call, const Plan plan, const Arrays<T> arrays, void* workspace,
              int64_t part) {
  Walk<kKind, T, InVectors<T>>(call, plan, arrays, workspace, part).Run();
}

}  // namespace

template <cpu::Simd kTarget>
void WalkParts(const ChainCall& call, const Call& buffers, const Plan& plan, void* workspace,
               const cpu::Threads& threads) {
  VisitArrays<Arrays>(buffers, [&](const auto& arrays) {
    call.VisitKind([&](auto kind) {
      cpu::ParallelFor(threads, plan.parts, [&](int64_t part) {
        WalkPart<decltype(kind)::value>(call, plan, arrays, workspace, part);
      });
    });
  });
}

template void WalkParts<cpu::Simd::KS_TARGET>(const ChainCall&, const Call&, const Plan&, void*,
                                              const cpu::Threads&);

}  // namespace keras_scan::chain

HWY_AFTER_NAMESPACE();
