// What a rule sees of one tile at one step.
//
// A device's `Tile` has the type V, which holds one key's entries in the tile's columns, and:
//
//   Load(p), Store(p, v)        in a row of one of the op's arrays, from the tile's first column
//   Get(state, key), Set(...)   in one of the tile's own states
//   OverKeys<kSums>(visit, totals...)
//                               calls visit(key, sums, dots). That adds to the sums over the keys,
//                               which are returned, and sets a Dot for each total
//   StoreOnce(p, v), AddUp(p, dot)   for values that belong to no key
//   Expect(p, count)            a hint
//
// If it has kStagesInputs, it keeps a chunk's inputs itself. Stage(first, second, ...) copies them,
// given the chunk's first two steps, and Staged(input, time) finds one.

#ifndef CC_KERNELS_MATRIX_STEP_H_
#define CC_KERNELS_MATRIX_STEP_H_

#include <cstdint>

#include "cc/kernels/matrix/pack.h"
#include "cc/kernels/matrix/plan.h"

namespace keras_scan::matrix {

template <class TileType>
struct Step {
  using Tile = TileType;
  using T = typename Tile::Scalar;
  using V = typename Tile::V;

  KS_IN_KERNEL int64_t OffsetOf(int input) const {
    if (input <= kB) return of_keys;
    return input == kDecay ? of_head * decay_count : input == kBeta ? of_head : of_values;
  }

  KS_IN_KERNEL const T* Find(Input input) const {
    if constexpr (Tile::kStagesInputs) {
      return tile.Staged(input, time);
    } else {
      return arrays.inputs[input] + OffsetOf(input);
    }
  }

  KS_IN_KERNEL V Load(Input input) const { return tile.Load(Find(input)); }
  KS_IN_KERNEL void Store(T* array, const V& value) const {
    tile.StoreOnce(array + of_values, value);
  }
  KS_IN_KERNEL T* Near(NearState state) const { return near + state * state_size; }

  // A head's decay, or those of its keys.
  struct Decays {
    KS_IN_KERNEL V operator[](int64_t key) const { return V(data[key & mask]); }
    const T* data;
    int64_t mask;
  };
  KS_IN_KERNEL Decays decays() const { return {Find(kDecay), decay_count > 1 ? -1 : 0}; }

  KS_IN_KERNEL Total<T> TotalOf(Summed which) const {
    if (which != kDDecay) return {summed[which] + of_keys};
    return {summed[which] + of_head * decay_count, decay_count > 1};
  }

  Tile tile;
  const Arrays<T>& arrays;
  T* const* summed;  // The task's copies.
  T* near;
  int64_t state_size, decay_count;
  int64_t of_keys, of_head, of_values;  // Offsets in the arrays that have those axes.
  int64_t time;
};

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_STEP_H_
