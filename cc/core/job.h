// What a device must know of a call's passes to cut them up and size their workspace.

#ifndef CC_CORE_JOB_H_
#define CC_CORE_JOB_H_

#include <cstddef>
#include <type_traits>

#include "cc/core/combiner.h"
#include "cc/core/route.h"

namespace keras_scan {

struct Job {
  // For passes on elements of type T, whose summaries have as many fields as those of Combiner.
  template <class Combiner, class T>
  static Job Of(const Route& route, int scratch_arrays = 0) {
    // A carry rounds otherwise than the steps that it totals, which shows unless it is far wider.
    constexpr bool kCarryMayDip = Combiner::kNeverDips && !std::is_integral_v<T> &&
                                  std::is_same_v<Accumulator<Combiner, T>, Widened<T>>;
    return {route.view, route.borders, sizeof(T), Combiner::kFields, kCarryMayDip, scratch_arrays};
  }

  View view;
  Borders borders;
  int element_bytes;
  int summary_fields;
  bool carry_may_dip;
  // Arrays of widened elements that last from one pass to the next, at the workspace's start.
  int scratch_arrays;

  int summary_bytes() const { return summary_fields * (element_bytes == 2 ? 4 : 8); }
  size_t scratch_array_bytes() const {
    return RoundUp<size_t>(view.size() * (element_bytes == 8 ? 8 : 4), 64);
  }
  size_t scratch_bytes() const { return scratch_arrays * scratch_array_bytes(); }
};

}  // namespace keras_scan

#endif  // CC_CORE_JOB_H_
