// How a call's rows are shared among threads, and the part of the CPU kernels that simd.cc defines
// for each SIMD target.

#ifndef CC_KERNELS_CELL_CPU_H_
#define CC_KERNELS_CELL_CPU_H_

#include <cstdint>
#include <vector>

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/cell/call.h"

namespace keras_scan::cell {

// The rows of one thread. Each takes a slot as soon as one is free, so the batch stays full. No
// row's arithmetic depends on the others, so sharing them out in another way changes no bit.
struct Task {
  std::vector<int64_t> rows;  // Longest first.
  int64_t steps = 0;
  int64_t slots = 0;
  char* memory = nullptr;
};

struct Plan {
  Plan(const CellCall& call, void* workspace, int threads);

  int64_t slot_bytes;
  char* packed_weights;
  std::vector<Task> tasks;
};

template <cpu::Simd kTarget>
void Run(const CellCall& call, const Call& buffers, const Plan& plan, const cpu::Threads& threads);

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_CPU_H_
