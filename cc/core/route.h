// How one pass walks its segments.

#ifndef CC_CORE_ROUTE_H_
#define CC_CORE_ROUTE_H_

#include <cstdint>

#include "cc/core/portability.h"
#include "cc/core/segments.h"

namespace keras_scan {

struct Route {
  enum StateEnd { kNoState, kStateAtFirst, kStateAtLast };

  View view;
  Boundaries boundaries;
  bool reverse = false;
  bool skips_first = false;
  // The end of a row, in the direction of the walk, that its initial state belongs to.
  StateEnd state_end = kNoState;

  // The same segments from their other end, as a gradient walks them.
  Route Backwards() const {
    const StateEnd other_end = state_end == kStateAtFirst ? kStateAtLast : kStateAtFirst;
    return {view, boundaries, !reverse, skips_first, state_end == kNoState ? kNoState : other_end};
  }

  // The distance in elements from a step to the next one walked.
  KS_INLINE int64_t stride() const { return reverse ? -view.inner : view.inner; }

  // The step that is walked after `walked` others.
  KS_INLINE int64_t StepInMemory(int64_t walked) const {
    return reverse ? view.steps() - 1 - walked : walked;
  }

  // Whether a state belongs to the segment with its `state_end` at this position of a line.
  KS_INLINE bool HasStateAt(int64_t position, int64_t live_length) const {
    if (state_end == kNoState || position >= live_length) return false;
    if (boundaries.source == Boundaries::kRowSplits) return boundaries.rows() > 0;
    return position == (state_is_at_low_end() ? 0 : live_length - 1);
  }

  // Of the state for a position of a line, in elements.
  KS_INLINE int64_t StateOffset(int64_t line, int64_t position) const {
    return (line * boundaries.rows() + boundaries.RowAt(position)) * view.inner;
  }

  KS_INLINE bool state_is_at_low_end() const { return (state_end == kStateAtFirst) != reverse; }
};

}  // namespace keras_scan

#endif  // CC_CORE_ROUTE_H_
