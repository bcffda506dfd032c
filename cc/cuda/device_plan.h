// How a scan is cut into tiles, and where it keeps things in its workspace.

#ifndef CC_CUDA_DEVICE_PLAN_H_
#define CC_CUDA_DEVICE_PLAN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cc/core/job.h"
#include "cc/core/route.h"
#include "cc/cuda/tuning.h"

namespace keras_scan::cuda {

// A run's boundaries fit in 32 bits. And a float32 sum, which rounds once a step within a run, is
// then off by at most 32 * 2^-24 < 2e-6 of its magnitudes.
inline constexpr int kLongestRun = 31;

// The steps that a thread scans, if each takes this much shared memory. An odd number spreads the
// threads over the banks.
constexpr int RunSteps(int tile_bytes, int bytes_per_step, const Widths& widths) {
  // A thread also keeps two aggregates there. Complex ones take some of the tile's room.
  const int room = tile_bytes / kThreads - 2 * std::max(widths.aggregate_bytes - 16, 0);
  return std::min(kLongestRun, (room / bytes_per_step - 1) | 1);
}

constexpr int LongRun(int bytes_per_step, const Widths& widths) {
  return RunSteps(kLargeTileBytes, bytes_per_step, widths);
}

// With under 5 steps, joining the runs would be most of the work.
constexpr int ShortRun(int bytes_per_step, const Widths& widths) {
  return std::min(std::max(RunSteps(kSmallTileBytes, bytes_per_step, widths), 5),
                  LongRun(bytes_per_step, widths));
}

// No pass has more than four arrays of widened elements.
constexpr int ShortestRun(const Widths& widths) {
  return ShortRun(4 * std::max(widths.element_bytes, 4), widths);
}

// The 64-bit words in which a tile publishes one part of an aggregate.
constexpr int StateWords(int part_bytes) { return part_bytes == 8 ? 2 : 1; }

// Tiles cover the steps of all lines end to end, whatever the boundaries, so that each has equal
// work.
struct Tiling {
  int channels;  // Across a tile.
  int runs;      // Along it, for each channel.
  int run_steps, steps;
  int64_t tiles_along, tiles_across;
  // Whether lines cross from tile to tile. Lines that fit a tile are kept whole instead.
  bool looks_back;

  Tiling(const View& view, int element_bytes, int steps_of_run) : run_steps(steps_of_run) {
    int widest = kStripBytes / element_bytes;
    // With very few steps, only more channels can fill a tile.
    while (widest < kThreads && view.steps() <= kThreads / (2 * widest) * run_steps) widest *= 2;
    tiles_across = CeilDiv(view.inner, widest);
    const int lanes = kPackBytes / element_bytes;
    channels = RoundUp(CeilDiv(view.inner, tiles_across), view.inner % lanes == 0 ? lanes : 1);
    runs = kThreads / channels;
    steps = runs * run_steps;
    looks_back = view.length > steps;
    if (!looks_back) steps -= steps % view.length;
    tiles_along = CeilDiv(view.steps(), steps);
  }

  int64_t tiles() const { return tiles_along * tiles_across; }

  // The distance in a tile's shared memory from a step to the next one walked.
  KS_INLINE int stride(const Route& route) const { return route.reverse ? -channels : channels; }

  // The ticket counter, and what every tile publishes.
  size_t state_bytes(const Job& job) const {
    const int64_t words = channels * job.widths.aggregate_parts * StateWords(job.widths.part_bytes);
    return looks_back ? kStatesStart + tiles() * words * sizeof(uint64_t) : 0;
  }

  static constexpr size_t kStatesStart = 128;  // The counter has a cache line to itself.
};

// In bytes. The job's scratch arrays come first.
struct WorkspaceOffsets {
  size_t heads;  // A bit for each step, if there are row splits or segment ids.
  size_t states;
  size_t end;

  explicit WorkspaceOffsets(const Job& job) {
    heads = job.scratch_bytes();
    // A word at each end lets a window of bits reach beyond the tensor.
    const size_t words =
        job.boundaries.source == Boundaries::kLines ? 0 : CeilDiv(job.view.steps() + 1, 32) + 2;
    states = RoundUp(heads + words * sizeof(uint32_t), 128);
    // The shortest runs make the most tiles.
    const Tiling finest(job.view, job.widths.element_bytes, ShortestRun(job.widths));
    end = states + finest.state_bytes(job);
  }
};

inline size_t WorkspaceBytesFor(const Job& job) {
  return job.view.size() == 0 ? 0 : WorkspaceOffsets(job).end;
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_PLAN_H_
