// Shares a pass among threads, by elements rather than by rows.
//
// The steps are cut into equal tasks, whatever the borders. A task scans the segments that lie
// inside it. For a segment that crosses it, it takes a carry from the task before and leaves one
// for the task after. The cuts depend on the shape alone, so the thread count changes no bit.

#ifndef CC_CPU_DEVICE_SCHEDULER_H_
#define CC_CPU_DEVICE_SCHEDULER_H_

#include <cstddef>
#include <cstdint>

#include "cc/core/job.h"
#include "cc/core/route.h"
#include "cc/cpu/threads.h"

namespace keras_scan::cpu {

// The part of a segment that lies in one task.
struct Piece {
  int64_t offset;        // Of the first step walked, in elements.
  int64_t position;      // Of that step, as a site gives it.
  int64_t steps;         // May be 0.
  int64_t state_offset;  // Of the segment's initial state, or -1.
  bool opens, closes;    // Whether the segment starts, or ends, with this piece.
  bool fills;            // Whether the step before the piece is skipped, and this task's to fill.
};

// Work for a kernel. Carries are in the kernel's own format, and come with a single piece.
struct Batch {
  const Piece* pieces;
  int count;
  int64_t width;  // Channels, from each piece's offset.
  const void* carry_in = nullptr;
  void* carry_out = nullptr;
  bool only_total = false;  // Nothing is stored but the carry.
  int64_t steps_ahead = 0;  // How far on to prefetch, if the piece itself is in the cache.
};

// A pass, compiled for one SIMD target.
struct Kernel {
  const void* pass;
  void (*walk)(const void* pass, const Route& route, const Batch& batch);
  // False if the result is not to be trusted, as a partial product may have overflowed.
  bool (*prepend_carry)(const void* earlier, void* later, int64_t width);
};

class Scheduler {
 public:
  // The job must not be empty.
  explicit Scheduler(const Job& job);

  size_t workspace_bytes() const;

  void Run(const Kernel& kernel, const Route& route, void* workspace, const Threads& threads) const;

 private:
  class Task;

  int64_t tasks() const { return step_blocks_ * channel_blocks_; }

  int64_t task_steps_, task_width_;
  int64_t step_blocks_, channel_blocks_;
  size_t link_bytes_ = 0;  // A task's flag and carry, or 0 if no segment crosses tasks.
};

// The job's scratch arrays, and then its scheduler's part.
size_t WorkspaceBytesFor(const Job& job);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_DEVICE_SCHEDULER_H_
