// The operands and attributes of every op that runs along an axis and restarts at borders.

#ifndef CC_CORE_SEGMENTED_AXIS_H_
#define CC_CORE_SEGMENTED_AXIS_H_

#include "cc/core/call.h"
#include "cc/core/op_spec.h"
#include "cc/core/route.h"

namespace keras_scan {

// The shape of an operand that has a value for each step.
inline constexpr char kSteps[] = "outer... length inner...";

// Appends row_splits, segment_ids and live_length, and the attributes axis and reverse.
OpSpec WithSegmentedAxis(OpSpec spec);

// For such a spec's `check`.
Error CheckOneSourceOfBorders(const Call& call);

// The way that the call's forward op runs.
Route RouteOf(const Call& call);

}  // namespace keras_scan

#endif  // CC_CORE_SEGMENTED_AXIS_H_
