// Shares a pass among threads, by elements rather than by rows.
//
// The steps are cut into equal tasks, whatever the boundaries. A task scans the segments that lie
// inside it. For a segment that crosses it, it takes a carry from the task before and leaves one
// for the task after. The cuts depend on the shape alone, so the thread count changes no bit.

#ifndef CC_CPU_DEVICE_SCHEDULER_H_
#define CC_CPU_DEVICE_SCHEDULER_H_

#include <cstddef>
#include <cstdint>

#include "cc/core/job.h"
#include "cc/core/route.h"
#include "cc/cpu/task_head_flags.h"
#include "cc/cpu/threads.h"

namespace keras_scan::cpu {

// Steps that a kernel takes at once.
struct Piece {
  const HeadFlags& heads;
  int64_t begin, end;  // As the head flags count steps.
  int64_t channel, width;
  int64_t tile_steps;       // For the wide walker.
  void* carry;              // In the kernel's own format.
  int64_t steps_ahead = 0;  // How far on to prefetch, if the piece itself is in the cache.
};

// A pass, compiled for one SIMD target.
struct Kernel {
  const void* pass;
  // Scans a piece from its carry, which it leaves as that of the next.
  void (*walk)(const void* pass, const Route& route, const Piece& piece);
  // Gives a piece without a restart its total as its carry, and stores nothing else. Returns
  // a bound on what one step adds to it.
  double (*total)(const void* pass, const Route& route, const Piece& piece);
  // False if the result is not to be trusted, as a partial one may have left the range.
  bool (*prepend_carry)(const void* earlier, void* later, int64_t width, double largest_term);
  bool holds_positions;
};

class Scheduler {
 public:
  // The job must not be empty. The workspace does not depend on `threads`.
  Scheduler(const Job& job, int threads);

  size_t workspace_bytes() const;

  void Run(const Kernel& kernel, const Route& route, void* workspace, const Threads& threads) const;

 private:
  class Task;

  int64_t tasks() const { return step_blocks_ * channel_blocks_; }

  int64_t task_steps_, task_width_, tile_steps_;
  int64_t step_blocks_, channel_blocks_;
  size_t carry_bytes_;
  size_t state_bytes_ = 0;  // A task's flag and carry, or 0 if no segment crosses tasks.
};

// The job's scratch arrays, and then its scheduler's part.
size_t WorkspaceBytesFor(const Job& job);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_DEVICE_SCHEDULER_H_
