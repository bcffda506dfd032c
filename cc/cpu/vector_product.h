// A few rows times a matrix that is used again and again. Included after simd_begin.h.
//
// Each result is one chain of multiply-adds, in order, so it does not depend on the rows beside it.

#ifndef CC_CPU_VECTOR_PRODUCT_H_
#define CC_CPU_VECTOR_PRODUCT_H_

#include "cc/cpu/lane_memory.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// A matrix as strips that are one vector wide.
template <class T>
struct Strips {
  using V = Lanes<T>;

  int64_t count() const { return CeilDiv(columns, V::kCount); }

  // The strips from `first` to before `last`.
  Strips Slice(int64_t first, int64_t last) const {
    const int64_t width = std::min(last * V::kCount, columns) - first * V::kCount;
    return {data + first * strip_stride, depth, width, row_stride, strip_stride};
  }

  // Otherwise it must be packed before it is used.
  bool has_whole_strips() const { return columns % V::kCount == 0; }

  // Moves to a copy in which each strip is contiguous and has one spare row. Returns its end.
  T* PackInto(T* to) {
    const int64_t packed_stride = (depth + 1) * V::kCount;
    for (int64_t row = 0; row < depth; ++row) {
      for (int64_t strip = 0; strip < count(); ++strip) {
        const T* from = data + row * row_stride + strip * strip_stride;
        const V values =
            LoadLanes<V, false>(from, std::min(V::kCount, columns - strip * V::kCount));
        StoreLanes<true>(values, to + strip * packed_stride + row * V::kCount, 0);
      }
    }
    *this = {to, depth, columns, V::kCount, packed_stride};
    return to + count() * packed_stride;
  }

  const T* data;
  int64_t depth, columns, row_stride, strip_stride = V::kCount;
};

inline constexpr bool kHas32Registers = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3;

// The most strips of a tile, whose sums must stay in registers beside one operand's.
constexpr int64_t StripsBeside(int64_t rows) {
  return rows == 1 ? 8 : kHas32Registers || rows <= 3 ? 4 : 2;
}

template <class T, int kRows, int kStrips>
void MultiplyTile(const T* rows, int64_t stride, const Strips<T>& matrix, int64_t strip, T* to) {
  using V = Lanes<T>;
  V sums[kRows][kStrips];
  KS_UNROLL
  for (int i = 0; i < kRows; ++i) {
    KS_UNROLL
    for (int j = 0; j < kStrips; ++j) sums[i][j] = V(0);
  }
  const T* weights = matrix.data + strip * matrix.strip_stride;
  for (int64_t k = 0; k < matrix.depth; ++k) {
    KS_UNROLL
    for (int n = 0; n < kRows * kStrips; ++n) {
      // The shorter side goes round faster, since all of it is then held in registers.
      const int i = kStrips <= kRows ? n / kStrips : n % kRows;
      const int j = kStrips <= kRows ? n % kStrips : n / kRows;
      const T* weight = weights + k * matrix.row_stride + j * matrix.strip_stride;
      sums[i][j] = MulAdd(V(rows[i * stride + k]), LoadLanes<V, true>(weight, 0), sums[i][j]);
    }
  }
  KS_UNROLL
  for (int i = 0; i < kRows; ++i) {
    KS_UNROLL
    for (int j = 0; j < kStrips; ++j) {
      StoreLanes<true>(sums[i][j], to + i * stride + (strip + j) * V::kCount, 0);
    }
  }
}

// Finds the tile of that size, from the largest down.
template <class T, int kRows = kProductRows, int kStrips = StripsBeside(kRows), class... Arguments>
KS_INLINE void MultiplyTileOf(int64_t rows, int64_t strips, const Arguments&... arguments) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyTileOf<T, kRows - 1>(rows, strips, arguments...);
  }
  if constexpr (kStrips > 1) {
    if (strips < kStrips) return MultiplyTileOf<T, kRows, kStrips - 1>(rows, strips, arguments...);
  }
  MultiplyTile<T, kRows, kStrips>(arguments...);
}

// Both `rows` and `to` are `stride` apart, and `to` has room for whole vectors.
template <class T>
void Multiply(const T* rows, int64_t count, int64_t stride, const Strips<T>& matrix, T* to) {
  // Tiles are cut evenly, as a thin one at the end would wait for its multiply-adds.
  const int64_t row_tiles = CeilDiv(count, kProductRows);
  const int64_t strip_tiles = CeilDiv(matrix.count(), StripsBeside(CeilDiv(count, row_tiles)));
  for (int64_t j = 0, strip = 0, strips; j < strip_tiles; ++j, strip += strips) {
    strips = CeilDiv(matrix.count() - strip, strip_tiles - j);
    for (int64_t i = 0, row = 0, height; i < row_tiles; ++i, row += height) {
      height = CeilDiv(count - row, row_tiles - i);
      MultiplyTileOf<T>(height, strips, rows + row * stride, stride, matrix, strip,
                        to + row * stride);
    }
  }
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_PRODUCT_H_
