// What a device must know of a call's passes to cut them up and size their workspace.

#ifndef CC_CORE_JOB_H_
#define CC_CORE_JOB_H_

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "cc/core/broadcast.h"
#include "cc/core/combiner.h"
#include "cc/core/route.h"

namespace keras_scan {

// The sizes of what a pass works with.
struct Widths {
  template <class Combiner, class T>
  static constexpr Widths Of() {
    using S = Aggregate<Accumulator<Combiner, T>, Combiner::kFields>;
    return {sizeof(T), sizeof(PartOf<T>), S::kParts, sizeof(S)};
  }

  int element_bytes, part_bytes;
  int aggregate_parts, aggregate_bytes;
};

struct Job {
  // For passes on elements of type T, whose aggregates have as many fields as those of Combiner.
  template <class Combiner, class T>
  static Job Of(const Route& route, int scratch_arrays = 0) {
    // A carry rounds otherwise than the steps that it totals, which shows unless it is far wider.
    constexpr bool kCarryMayDip =
        Combiner::kNeverDips && !std::is_integral_v<T> && !kCarriesInFloat64<Combiner, T>;
    return {route.view, route.boundaries, Widths::Of<Combiner, T>(), kCarryMayDip, scratch_arrays};
  }

  View view;
  Boundaries boundaries;
  Widths widths;
  bool carry_may_dip;
  // Arrays of widened elements that last from one pass to the next, at the workspace's start.
  int scratch_arrays;
  // For the passes' Broadcasted arrays. They point to this one.
  Broadcast broadcast = {};

  size_t scratch_array_bytes() const {
    return RoundUp<size_t>(view.size() * std::max(widths.element_bytes, 4), 64);
  }
  size_t scratch_bytes() const { return scratch_arrays * scratch_array_bytes(); }
};

}  // namespace keras_scan

#endif  // CC_CORE_JOB_H_
