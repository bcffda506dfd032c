// Segmented scans within a thread's pack and across a warp.

#ifndef CC_CUDA_WARP_SCAN_CUH_
#define CC_CUDA_WARP_SCAN_CUH_

#include "cc/core/combiners.h"
#include "cc/cuda/pack.cuh"

namespace keras_scan::cuda {

inline constexpr unsigned kAllLanes = ~0u;

// The summary of a stretch of steps. If a segment starts in it, only of the steps from there on.
template <class S>
struct Stretch {
  S summary;
  bool restarts;
};

template <class C, class S>
__device__ __forceinline__ Stretch<S> Then(Stretch<S> earlier, Stretch<S> later) {
  if (later.restarts) return later;
  return {C::Join(earlier.summary, later.summary), earlier.restarts};
}

// One lane of a summary, as a summary of type To.
template <class To, class V, int kFields>
__device__ __forceinline__ Summary<Pack<To, 1>, kFields> Lane(const Summary<V, kFields>& s, int i) {
  Summary<Pack<To, 1>, kFields> one;
  KS_UNROLL for (int f = 0; f < kFields; ++f) one.field[f].lane[0] = s.field[f].lane[i];
  return one;
}

template <class V, class One, int kFields>
__device__ __forceinline__ void SetLane(Summary<V, kFields>& s, int i, Summary<One, kFields> one) {
  KS_UNROLL for (int f = 0; f < kFields; ++f) s.field[f].lane[i] = one.field[f].lane[0];
}

template <class V, int kFields>
__device__ __forceinline__ Summary<V, kFields> ReverseIf(bool reverse, Summary<V, kFields> s) {
  Summary<V, kFields> result;
  KS_UNROLL for (int f = 0; f < kFields; ++f) {
    KS_UNROLL for (int i = 0; i < V::kCount; ++i) {
      result.field[f].lane[i] = reverse ? s.field[f].lane[V::kCount - 1 - i] : s.field[f].lane[i];
    }
  }
  return result;
}

// The summary that thread `source` of this warp holds.
template <class V, int kFields>
__device__ __forceinline__ Summary<V, kFields> Shuffle(Summary<V, kFields> s, int source) {
  KS_UNROLL for (int f = 0; f < kFields; ++f) {
    KS_UNROLL for (int i = 0; i < V::kCount; ++i) {
      s.field[f].lane[i] = __shfl_sync(kAllLanes, s.field[f].lane[i], source);
    }
  }
  return s;
}

// A warp as rows of `across` threads. The threads of a row hold different channels of one stretch.
class WarpRows {
 public:
  __device__ explicit WarpRows(int across)
      : across_(across), thread_(threadIdx.x % kWarpSize), column_(thread_ & (across - 1)) {}

  __device__ int column() const { return column_; }
  __device__ bool is_first_row() const { return thread_ < across_; }

  // The first thread of each row that restarts, as bits.
  __device__ uint32_t Restarts(bool restarts) const {
    return __ballot_sync(kAllLanes, restarts && column_ == 0);
  }

  // Each row's summary joined with those of the rows before it, back to the last restart.
  template <class C, class S>
  __device__ __forceinline__ S Scan(S summary, uint32_t restarts) const {
    const int start = 31 - __clz(UpTo(restarts, thread_) | 1);
    for (int distance = across_; distance < kWarpSize; distance *= 2) {
      const S earlier = Shuffle(summary, (thread_ - distance) & (kWarpSize - 1));
      if (thread_ - distance >= start) summary = C::Join(earlier, summary);
    }
    return summary;
  }

  // From the results of Scan: the stretch up to this row, up to the one before, and of all rows.
  template <class S>
  __device__ Stretch<S> Inclusive(S scanned, uint32_t restarts) const {
    return {scanned, UpTo(restarts, thread_) != 0};
  }
  template <class S>
  __device__ Stretch<S> Exclusive(S scanned, uint32_t restarts) const {
    const int source = (thread_ - across_) & (kWarpSize - 1);
    return {Shuffle(scanned, source), UpTo(restarts, source) != 0};
  }
  template <class S>
  __device__ Stretch<S> Total(S scanned, uint32_t restarts) const {
    return {Shuffle(scanned, kWarpSize - across_ + column_), restarts != 0};
  }

 private:
  __device__ static uint32_t UpTo(uint32_t bits, int thread) { return bits & ((2u << thread) - 1); }

  int across_, thread_, column_;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_WARP_SCAN_CUH_
