// Where a call keeps things in its workspace.
//
// The rows are dealt out to *parts*, each of which has room to walk one *block* of steps. Of the
// rest of a row, only a checkpoint before each block is kept. So memory is the labels times the
// square root of the steps.

#ifndef CC_KERNELS_CTC_PLAN_H_
#define CC_KERNELS_CTC_PLAN_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "cc/core/team.h"
#include "cc/kernels/ctc/call.h"

namespace keras_scan::ctc {

// A *line* has a weight for each place among a row's labels. A step's *frame* has one for the paths
// that are at a blank, one for those at a label, and one for the labels' probabilities.
inline constexpr int kLinesOfCheckpoint = 2, kLinesOfFrame = 3;

// Beside its block's, a part has a frame before it, and two for the way back.
inline constexpr int kSpareFrames = 3;

// What it knows of its row's labels, in arrays of 8 bytes for each place.
enum Table { kClasses, kDiffers, kShares, kIsFirst, kNextAlike, kTableCount };

struct Plan {
  // A device would like so many parts, and pads arrays to so many lanes.
  Plan(const CtcCall& call, int64_t most_parts, int64_t lanes)
      : parts(std::min(call.rows.count, most_parts)),
        block(1 + std::sqrt(call.rows.steps / std::max<int64_t>(parts, 1))),
        places(RoundUp(std::min(call.width, call.rows.steps) + 1, lanes) + lanes) {
    const size_t line = places * (call.kind == Kind::kAlign ? 8 : 2 * call.element_bytes);
    checkpoint_bytes = kLinesOfCheckpoint * line;
    part_bytes = kTableCount * places * 8 + (block + kSpareFrames) * kLinesOfFrame * line;
    checkpoints = parts * part_bytes;
    softmaxes = checkpoints + (call.rows.steps / block + 1) * checkpoint_bytes;
    end = softmaxes + 2 * call.rows.steps * call.element_bytes;
  }

  int64_t parts, block, places;
  size_t part_bytes, checkpoint_bytes;
  size_t checkpoints, softmaxes, end;  // In bytes. The parts come first.
};

}  // namespace keras_scan::ctc

#endif  // CC_KERNELS_CTC_PLAN_H_
