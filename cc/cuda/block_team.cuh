// A block as the team that cc/core/team.h describes. Its threads take the entries in turn.

#ifndef CC_CUDA_BLOCK_TEAM_CUH_
#define CC_CUDA_BLOCK_TEAM_CUH_

#include <algorithm>

#include "cc/cuda/block_reduce.cuh"
#include "cc/cuda/lane_number.cuh"

namespace keras_scan::cuda {

// The block for so many entries.
inline int ThreadsOfTeam(int64_t size) {
  return RoundUp(std::clamp<int64_t>(size, 1, kThreads), kWarpSize);
}

template <class T>
struct BlockTeam {
  using V = Number<T>;
  static constexpr int kLanes = kWarpSize;

  struct Entry {
    KS_IN_KERNEL V Load(const T* array) const { return V(array[number]); }
    KS_IN_KERNEL V LoadOr(const T* array, T) const { return Load(array); }
    KS_IN_KERNEL void Store(T* array, V value) const { array[number] = value.value; }
    KS_IN_KERNEL V Get(const T* padded) const { return Load(padded); }
    KS_IN_KERNEL void Set(T* padded, V value) const { Store(padded, value); }
    KS_IN_KERNEL void Prefetch(const T*, int64_t) const {}  // Other blocks hide the wait.
    KS_IN_KERNEL int64_t group() const { return number - Lane(); }

    int64_t number;
  };

  template <class Visitor>
  KS_IN_KERNEL void ForEach(Visitor visit) const {
    ForEachIndex(size, [&](int64_t number) KS_INLINE_LAMBDA { visit(Entry{number}); });
  }
  template <class Visitor>
  KS_IN_KERNEL static void ForEachIndex(int64_t count, Visitor visit) {
    KS_NO_UNROLL for (int64_t i = threadIdx.x; i < count; i += blockDim.x) visit(i);
  }

  KS_IN_KERNEL static T Sum(V own) { return BlockSum(own.value); }
  KS_IN_KERNEL static T Max(V own) {
    return BlockReduce(own.value, [](T a, T b) { return a > b ? a : b; });
  }
  KS_IN_KERNEL static double SumOfMembers(double own) { return BlockSum(own); }
  KS_IN_KERNEL static void Sync() { __syncthreads(); }
  KS_IN_KERNEL static bool Leads() { return threadIdx.x == 0; }

  int64_t size;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_BLOCK_TEAM_CUH_
