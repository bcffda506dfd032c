// How a scan is cut into tiles, and where it keeps things in its workspace.

#ifndef CC_CUDA_PLAN_H_
#define CC_CUDA_PLAN_H_

#include <cstddef>
#include <cstdint>

#include "cc/core/call.h"
#include "cc/cuda/tuning.h"

namespace keras_scan::cuda {

// Tiles cover the steps of all lines end to end, whatever the borders, so that each has equal work.
// A tile is `packs_across` packs of channels wide. If a step is one element, a pack holds
// consecutive steps instead.
struct Tiling {
  int packs_across = 1;
  int channels = 1;
  int steps = 0;
  int64_t step_tiles = 0, channel_tiles = 1;

  explicit Tiling(const ScanCall& call) {
    const View& view = call.view;
    const int lanes = kPackBytes / call.element_bytes;
    const int packs = kThreads * PacksPerThread(call.element_bytes, call.summary_fields());
    if (view.inner == 1) {
      steps = packs * lanes;
    } else {
      // With so few steps that one tile holds them all, there is no carry to limit the width.
      const auto may_widen = [&](int across) {
        return across <= kMaxLinkedPacks || (across <= kWarpSize && view.steps() <= packs / across);
      };
      while (packs_across * lanes < view.inner && may_widen(2 * packs_across)) packs_across *= 2;
      channels = packs_across * lanes;
      steps = packs / packs_across;
      channel_tiles = CeilDiv(view.inner, channels);
    }
    step_tiles = CeilDiv(view.steps(), steps);
  }

  int64_t tiles() const { return step_tiles * channel_tiles; }
  int64_t linked_tiles() const { return step_tiles > 1 ? tiles() : 0; }
};

// Offsets in bytes. The call's own scratch comes first.
struct WorkspaceLayout {
  size_t marks;   // A bit for each border between steps.
  size_t flags;   // The next ticket, then each tile's state.
  size_t totals;  // What each tile publishes: a summary for each channel.
  size_t end;

  WorkspaceLayout(const ScanCall& call, const Tiling& tiling) {
    const auto after = [](size_t start, size_t bytes) { return start + RoundUp(bytes, 16); };
    marks = call.scratch_bytes();
    // Two more words let a window of bits be read from any step.
    flags = after(marks, (CeilDiv(call.view.steps() + 2, 32) + 2) * sizeof(uint32_t));
    totals = after(flags, (1 + tiling.linked_tiles()) * sizeof(uint32_t));
    end = after(totals, tiling.linked_tiles() * tiling.channels * call.summary_bytes());
  }
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_PLAN_H_
