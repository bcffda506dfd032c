// The small matrix products of cpu_block.h, between a tile's state and kChunk steps.
// Included after simd_begin.h.

#ifndef CC_KERNELS_MATRIX_CPU_PRODUCTS_H_
#define CC_KERNELS_MATRIX_CPU_PRODUCTS_H_

#include "cc/cpu/vector_span.h"
#include "cc/kernels/matrix/cpu_tile.h"

namespace keras_scan::matrix::HWY_NAMESPACE {

// A number for each pair of steps s <= t.
template <class T>
struct Triangle {
  static constexpr int kSize = kChunk * (kChunk + 1) / 2;
  static constexpr int kRoom = RoundUp(kSize, Tile<T>::kLanes);
  KS_INLINE static int Index(int t, int s) { return t * (t + 1) / 2 + s; }

  KS_INLINE T& operator()(int t, int s) { return at[Index(t, s)]; }
  KS_INLINE T operator()(int t, int s) const { return at[Index(t, s)]; }

  T at[kRoom];
};

// Each step's q, or its k.
template <class T>
struct KeyRows {
  KS_INLINE const T* operator[](int t) const { return first + t * stride; }

  const T* first;
  int64_t stride;
};

template <class T>
struct Products {
  using L = typename Tile<T>::L;
  using V = typename Tile<T>::V;
  static constexpr int kLanes = Tile<T>::kLanes, kWidth = Tile<T>::kWidth;
  // Vectors of columns that are worked on together. A step's values fill half of the registers.
  static constexpr int kAtOnce = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 1 : 2;

  // results[t] = rows[t] state
  HWY_NOINLINE void Read(KeyRows<T> rows, const T* state, V* results) const {
    const int64_t keys = tile.keys;
    for (int first = 0; first < Tile<T>::kVectors; first += kAtOnce) {
      L sums[kChunk][kAtOnce];
      KS_UNROLL for (int i = 0; i < kChunk * kAtOnce; ++i) sums[i / kAtOnce][i % kAtOnce] = L(0);
      for (int64_t key = 0, end = first * kLanes < tile.columns ? keys : 0; key < end; ++key) {
        L entries[kAtOnce];
        KS_UNROLL for (int i = 0; i < kAtOnce; ++i) entries[i] = Entry(state, key, first + i);
        KS_UNROLL for (int t = 0; t < kChunk; ++t) {
          const L factor(rows[t][key]);
          KS_UNROLL for (int i = 0; i < kAtOnce; ++i) sums[t][i] =
              MulAdd(factor, entries[i], sums[t][i]);
        }
      }
      KS_UNROLL for (int i = 0; i < kChunk * kAtOnce; ++i) {
        results[i / kAtOnce].at[first + i % kAtOnce] = sums[i / kAtOnce][i % kAtOnce];
      }
    }
  }

  // to = scale from + the sum of outer(rows[t], values[t])
  HWY_NOINLINE void Write(T scale, const T* from, KeyRows<T> rows, const V* values, T* to) const {
    const int64_t keys = tile.keys;
    for (int first = 0; first < Tile<T>::kVectors; first += kAtOnce) {
      L held[kChunk][kAtOnce];
      KS_UNROLL for (int i = 0; i < kChunk * kAtOnce; ++i) {
        held[i / kAtOnce][i % kAtOnce] = values[i / kAtOnce].at[first + i % kAtOnce];
      }
      // A sum is a chain of kChunk additions, so several keys' take turns.
      const auto write = [&](int64_t key, auto count) KS_INLINE_LAMBDA {
        constexpr int kSums = decltype(count)::value * kAtOnce;
        L sums[kSums];
        KS_UNROLL for (int i = 0; i < kSums; ++i) {
          sums[i] = L(scale) * Entry(from, key + i / kAtOnce, first + i % kAtOnce);
        }
        KS_UNROLL for (int t = 0; t < kChunk; ++t) {
          KS_UNROLL for (int i = 0; i < kSums; ++i) {
            sums[i] = MulAdd(L(rows[t][key + i / kAtOnce]), held[t][i % kAtOnce], sums[i]);
          }
        }
        KS_UNROLL for (int i = 0; i < kSums; ++i) {
          T* const entry = to + (key + i / kAtOnce) * kWidth + (first + i % kAtOnce) * kLanes;
          simd::StoreLanes<true>(sums[i], entry, 0);
        }
      };
      int64_t key = 0;
      for (; key + 4 <= keys; key += 4) write(key, std::integral_constant<int, 4>());
      for (; key < keys; ++key) write(key, std::integral_constant<int, 1>());
    }
  }

  // Lanes that add up to the sum of two states' products, entry by entry.
  KS_INLINE L Overlap(const T* a, const T* b) const {
    const auto visit = [&](int64_t key, V* sums, L*) KS_INLINE_LAMBDA {
      sums[0] = MulAdd(tile.Get(a, key), tile.Get(b, key), sums[0]);
    };
    return Dot(tile.template OverKeys<1>(visit).at[0], V(1));
  }

  // The dot products of later[t] and earlier[s], over the keys.
  HWY_NOINLINE Triangle<T> Gram(KeyRows<T> later, KeyRows<T> earlier) const {
    L dots[Triangle<T>::kRoom][1];
    GramRows<0>(later, earlier, dots);
    return Summed(dots);
  }

  // The same over the columns.
  HWY_NOINLINE Triangle<T> Gram(const V* later, const V* earlier) const {
    L dots[Triangle<T>::kRoom][1];
    KS_UNROLL for (int t = 0; t < kChunk; ++t) {
      KS_UNROLL for (int s = 0; s <= t; ++s) dots[Triangle<T>::Index(t, s)][0] =
          Dot(later[t], earlier[s]);
    }
    return Summed(dots);
  }

  Tile<T> tile;

 private:
  KS_INLINE static L Entry(const T* state, int64_t key, int vector) {
    return simd::LoadLanes<L, true>(state + key * kWidth + vector * kLanes, 0);
  }

  // Rows t and kChunk - 1 - t of the triangle go together, so that each loop has as many sums.
  template <int kShort>
  KS_INLINE void GramRows(KeyRows<T> later, KeyRows<T> earlier, L (*dots)[1]) const {
    constexpr int kLong = kChunk - 1 - kShort;
    L of_short[kShort + 1], of_long[kLong + 1];
    KS_UNROLL for (int s = 0; s <= kLong; ++s) of_long[s] = of_short[std::min(s, kShort)] = L(0);
    simd::ForEachVector<T>(tile.keys, [&](auto keys) KS_INLINE_LAMBDA {
      const L short_row = keys.Load(later[kShort]), long_row = keys.Load(later[kLong]);
      KS_UNROLL for (int s = 0; s <= kLong; ++s) {
        const L other = keys.Load(earlier[s]);
        of_long[s] = MulAdd(long_row, other, of_long[s]);
        if (s <= kShort) of_short[s] = MulAdd(short_row, other, of_short[s]);
      }
    });
    KS_UNROLL for (int s = 0; s <= kLong; ++s) {
      dots[Triangle<T>::Index(kLong, s)][0] = of_long[s];
      if (s <= kShort) dots[Triangle<T>::Index(kShort, s)][0] = of_short[s];
    }
    if constexpr (kShort + 1 < kLong) GramRows<kShort + 1>(later, earlier, dots);
  }

  KS_INLINE static Triangle<T> Summed(L (*dots)[1]) {
    KS_UNROLL for (int i = Triangle<T>::kSize; i < Triangle<T>::kRoom; ++i) dots[i][0] = L(0);
    Triangle<T> sums;
    KS_UNROLL for (int i = 0; i < Triangle<T>::kRoom; i += kLanes) {
      simd::StoreLanes<true>(JoinDots<kLanes, true>(dots + i, 0), sums.at + i, 0);
    }
    return sums;
  }
};

// A vector's worth of a state's keys, transposed: a vector for each column.
template <class T>
class Columns {
  using L = typename Tile<T>::L;
  using V = typename Tile<T>::V;
  static constexpr int kLanes = Tile<T>::kLanes, kWidth = Tile<T>::kWidth;

 public:
  HWY_NOINLINE Columns(const Tile<T>& tile, const T* state, int64_t first_key)
      : count_(std::min<int64_t>(tile.columns, kWidth)) {
    const typename L::Tag tag;
    const int64_t keys = tile.keys - first_key;
    for (int first = 0; first < count_; first += kLanes) {
      const T* const corner = state + first_key * kWidth + first;
      L square[kLanes], next[kLanes];
      KS_UNROLL for (int i = 0; i < kLanes; ++i) {
        square[i] = simd::LoadLanes<L, true>(corner + (i < keys ? i * kWidth : 0), 0);
        if (i >= keys) square[i] = L(0);
      }
      KS_UNROLL for (int round = 1; round < kLanes; round *= 2) {
        KS_UNROLL for (int i = 0; i < kLanes / 2; ++i) {
          const auto upper = square[i].raw, lower = square[i + kLanes / 2].raw;
          next[2 * i] = hn::InterleaveWholeLower(tag, upper, lower);
          next[2 * i + 1] = hn::InterleaveWholeUpper(tag, upper, lower);
        }
        KS_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = next[i];
      }
      KS_UNROLL for (int i = 0; i < kLanes; ++i) columns_[first + i] = square[i];
    }
  }

  // results[t] = state values[t], for these keys
  HWY_NOINLINE void Times(const V* values, L* results) const {
    const auto* const entries = reinterpret_cast<const char*>(values);
    L sums[kChunk];
    KS_UNROLL for (int t = 0; t < kChunk; ++t) sums[t] = L(0);
    for (int column = 0; column < count_; ++column) {
      KS_UNROLL for (int t = 0; t < kChunk; ++t) {
        T entry;
        std::memcpy(&entry, entries + t * sizeof(V) + column * sizeof(T), sizeof(T));
        sums[t] = MulAdd(L(entry), columns_[column], sums[t]);
      }
    }
    KS_UNROLL for (int t = 0; t < kChunk; ++t) results[t] = sums[t];
  }

 private:
  const int count_;
  L columns_[kWidth];
};

}  // namespace keras_scan::matrix::HWY_NAMESPACE

#endif  // CC_KERNELS_MATRIX_CPU_PRODUCTS_H_
