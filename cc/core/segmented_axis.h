// The operands and attributes of every op that runs along an axis and restarts at boundaries.

#ifndef CC_CORE_SEGMENTED_AXIS_H_
#define CC_CORE_SEGMENTED_AXIS_H_

#include "cc/core/call.h"
#include "cc/core/op_spec.h"
#include "cc/core/route.h"

namespace keras_scan {

// The shape of an operand that has a value for each step.
inline constexpr char kSteps[] = "outer... length inner...";

// Appends row_splits, segment_ids and live_length, and the attributes axis and reverse. The op
// restarts at the ends of `axis`, and at either of these:
//   row_splits   [rows + 1] positions along `axis`: from 0, never decreasing, to its length
//   segment_ids  of the input's shape up to and including `axis`: wherever neighbours differ
OpSpec WithSegmentedAxis(OpSpec spec);

// Appends the optional operand initial_state. It has the data's shape with `axis` removed, and
// enters a line's first segment; or, with row_splits, it has `axis` replaced by the rows, and
// enters each.
OpSpec WithInitialState(OpSpec spec, bool may_be_wider);

// The result of such an op's gradient.
Result InitialStateGradient();

// For such a spec's `check`.
Error CheckOneSourceOfBoundaries(const Call& call);

// The way that the call's forward op runs.
Route RouteOf(const Call& call);

// A call's initial_state and d_initial_state. Each is empty if the call does not have it.
struct StateBuffers {
  explicit StateBuffers(const Call& call);

  void *initial = nullptr, *gradient = nullptr;
  size_t gradient_bytes = 0;  // Empty rows write no gradient, so it is cleared first.
  bool are_wider = false;
};

}  // namespace keras_scan

#endif  // CC_CORE_SEGMENTED_AXIS_H_
