// One thread as the team that cc/core/team.h describes. Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_TEAM_H_
#define CC_CPU_VECTOR_TEAM_H_

#include "cc/core/prefetch.h"
#include "cc/core/team.h"
#include "cc/cpu/lane_memory.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class T>
struct VectorTeam {
  using V = Lanes<T>;
  static constexpr int kLanes = kLanesOfTeam<T>;

  struct Entries {
    KS_INLINE V Load(const T* array) const {
      return count >= V::kCount ? Get(array) : LoadLanes<V, false>(array + first, count);
    }
    KS_INLINE V LoadOr(const T* array, T beyond) const {
      if (count >= V::kCount) return Get(array);
      return hn::IfThenElse(hn::FirstN(typename V::Tag(), count), Load(array).raw, V(beyond).raw);
    }
    KS_INLINE void Store(T* array, V value) const {
      count >= V::kCount ? Set(array, value) : StoreLanes<false>(value, array + first, count);
    }
    KS_INLINE V Get(const T* padded) const { return LoadLanes<V, true>(padded + first, 0); }
    KS_INLINE void Set(T* padded, V value) const { StoreLanes<true>(value, padded + first, 0); }
    KS_INLINE void Prefetch(const T* array, int64_t ahead) const {
      PrefetchAt(array, first, ahead);
    }
    KS_INLINE int64_t group() const { return first - first % kLanes; }

    int64_t first, count;  // The second reaches to the last entry.
  };

  template <class Visitor>
  KS_INLINE void ForEach(Visitor visit) const {
    for (int64_t first = 0; first < size; first += V::kCount) visit(Entries{first, size - first});
  }
  template <class Visitor>
  KS_INLINE static void ForEachIndex(int64_t count, Visitor visit) {
    KS_PRAGMA(GCC unroll 4) for (int64_t i = 0; i < count; ++i) visit(i);
  }

  KS_INLINE static T Sum(V lanes) { return SumOfLanes(lanes); }
  KS_INLINE static T Max(V lanes) { return hn::ReduceMax(typename V::Tag(), lanes.raw); }
  KS_INLINE static double SumOfMembers(double own) { return own; }
  KS_INLINE static void Sync() {}
  KS_INLINE static bool Leads() { return true; }

  int64_t size;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_TEAM_H_
