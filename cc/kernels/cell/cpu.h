// How a call's rows are shared among threads, and the part of the CPU kernels that simd.cc defines
// for each SIMD target.

#ifndef CC_KERNELS_CELL_CPU_H_
#define CC_KERNELS_CELL_CPU_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "cc/cpu/crew.h"
#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/cell/call.h"

namespace keras_scan::cell {

// Rows start from the longest, each as soon as any task has a free seat, so batches stay full and
// tasks end together. No row's arithmetic depends on the others, so their order changes no bit.
class Plan {
 public:
  Plan(const CellCall& call, void* workspace, int threads);

  // The next row for a task that has taken this many, if any is left.
  std::optional<int64_t> NextRow(int64_t task, int64_t taken);

  char* SeatsOf(int64_t task) const { return seat_memory_ + task * seats * seat_bytes; }

  int64_t tasks, seats;  // The seats are each task's.
  int64_t crew_size;     // The threads that share each product, if one task leaves them idle.
  int64_t seat_bytes;
  char* packed_weights;

 private:
  int64_t* rows_;  // From the longest. In the workspace, where a lack of memory is an error.
  int64_t row_count_;
  std::atomic<int64_t> next_;
  char* seat_memory_;
};

template <cpu::Simd kTarget>
void Run(const CellCall& call, const Call& buffers, Plan& plan, const cpu::Threads& threads);

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_CPU_H_
