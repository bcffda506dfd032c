// A tile of a state's columns on a CPU: a few vectors for each key. Included after simd_begin.h.

#ifndef CC_KERNELS_MATRIX_CPU_TILE_H_
#define CC_KERNELS_MATRIX_CPU_TILE_H_

#include "cc/core/prefetch.h"
#include "cc/cpu/lane_math.h"
#include "cc/cpu/lane_memory.h"
#include "cc/kernels/matrix/walk.h"

namespace keras_scan::matrix::HWY_NAMESPACE {

namespace simd = cpu::HWY_NAMESPACE;
namespace hn = hwy::HWY_NAMESPACE;

// Adds up kCount dots. With kKeepsApart, a vector's worth of them gives a lane with the sum of
// each.
template <int kCount, bool kKeepsApart, class L, int kStride>
KS_INLINE L JoinDots(L (*dots)[kStride], int which) {
  if constexpr (kCount == 1) {
    return dots[0][which];
  } else {
    const L low = JoinDots<kCount / 2, kKeepsApart>(dots, which);
    const L high = JoinDots<kCount / 2, kKeepsApart>(dots + kCount / 2, which);
    if constexpr (!kKeepsApart) return low + high;
    const typename L::Tag tag;
    return L(hn::ConcatEven(tag, high.raw, low.raw)) + L(hn::ConcatOdd(tag, high.raw, low.raw));
  }
}

// step.h describes the interface.
template <class T>
struct Tile {
  using Scalar = T;
  using L = simd::Lanes<T>;
  static constexpr int kLanes = L::kCount, kWidth = kTileBytes / sizeof(T);
  static constexpr int kVectors = kWidth / kLanes;
  using V = Pack<L, kVectors>;
  static constexpr bool kStagesInputs = false;

  KS_INLINE V Load(const T* from) const {
    if (columns >= kWidth) return Get(from, 0);
    V value(0);
    KS_UNROLL for (int i = 0; i < kVectors; ++i) {
      if (Count(i) > 0) value.at[i] = simd::LoadLanes<L, false>(from + i * kLanes, Count(i));
    }
    return value;
  }

  KS_INLINE void Store(T* to, const V& value) const {
    if (columns >= kWidth) return Set(to, 0, value);
    KS_UNROLL for (int i = 0; i < kVectors; ++i) {
      if (Count(i) > 0) simd::StoreLanes<false>(value.at[i], to + i * kLanes, Count(i));
    }
  }

  KS_INLINE V Get(const T* state, int64_t key) const {
    V value;
    KS_UNROLL for (int i = 0; i < kVectors; ++i) {
      value.at[i] = simd::LoadLanes<L, true>(state + key * kWidth + i * kLanes, 0);
    }
    return value;
  }

  KS_INLINE void Set(T* state, int64_t key, const V& value) const {
    KS_UNROLL for (int i = 0; i < kVectors; ++i) {
      simd::StoreLanes<true>(value.at[i], state + key * kWidth + i * kLanes, 0);
    }
  }

  KS_INLINE void StoreOnce(T* to, const V& value) const { Store(to, value); }
  KS_INLINE void AddUp(T* total, L dot) const { *total += SumOfLanes(dot); }

  KS_INLINE void Expect(const T* array, int64_t count) const {
    for (int64_t i = 0; i < count; i += cpu::kCacheLineBytes / sizeof(T)) PrefetchAt(array, i);
  }

  // The dots of a vector's worth of keys are summed together, which takes a fraction of the
  // shuffles.
  template <int kSums, class Visitor, class... Totals>
  KS_INLINE Sums<V, kSums> OverKeys(Visitor visit, Totals... given) const {
    constexpr int kDots = sizeof...(Totals);
    // Sums wait for the last addition, unless there are enough of them.
    constexpr int kChains = kSums * kVectors == 2 ? 2 : 1;
    Sums<V, kSums> sums[kChains];
    KS_UNROLL for (int i = 0; i < kChains * kSums; ++i) sums[i % kChains].at[i / kChains] = V(0);
    const Total<T> totals[] = {given..., {}};
    L of_all_keys[kDots + 1];
    KS_UNROLL for (int d = 0; d < kDots; ++d) of_all_keys[d] = L(0);

    for (int64_t first = 0; first < keys; first += kDots > 0 ? kLanes : keys) {
      const int64_t count = kDots > 0 && keys - first > kLanes ? kLanes : keys - first;
      L dots[kLanes][kDots + 1];
      int64_t i = 0;
      for (; i + kChains <= count; i += kChains) {
        KS_UNROLL for (int c = 0; c < kChains; ++c)
            visit(first + i + c, sums[c].at, dots[kDots > 0 ? i + c : 0]);
      }
      if (kChains > 1 && i < count) visit(first + i, sums[0].at, dots[kDots > 0 ? i : 0]);

      KS_UNROLL for (int d = 0; d < kDots; ++d) {
        for (int64_t missing = count; missing < kLanes; ++missing) dots[missing][d] = L(0);
        if (totals[d].is_for_each_key) {
          AddTo(totals[d].data + first, JoinDots<kLanes, true>(dots, d), count);
        } else {
          of_all_keys[d] = of_all_keys[d] + JoinDots<kLanes, false>(dots, d);
        }
      }
    }
    KS_UNROLL for (int d = 0; d < kDots; ++d) {
      if (!totals[d].is_for_each_key) AddUp(totals[d].data, of_all_keys[d]);
    }
    if constexpr (kChains > 1) sums[0].at[0] = sums[0].at[0] + sums[1].at[0];
    return sums[0];
  }

  int64_t keys;
  int64_t columns = 0;  // From the tile's first to the state's last.

 private:
  KS_INLINE int64_t Count(int vector) const {
    return std::min<int64_t>(columns - vector * kLanes, kLanes);
  }

  KS_INLINE static void AddTo(T* totals, L terms, int64_t count) {
    if (count == kLanes) {
      simd::StoreLanes<true>(simd::LoadLanes<L, true>(totals, 0) + terms, totals, 0);
    } else {
      simd::StoreLanes<false>(simd::LoadLanes<L, false>(totals, count) + terms, totals, count);
    }
  }
};

}  // namespace keras_scan::matrix::HWY_NAMESPACE

#endif  // CC_KERNELS_MATRIX_CPU_TILE_H_
