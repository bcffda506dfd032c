// The part of the CPU kernels that simd.cc defines for each SIMD target.

#ifndef CC_KERNELS_MATRIX_CPU_H_
#define CC_KERNELS_MATRIX_CPU_H_

#include <atomic>
#include <cstdint>

#include "cc/cpu/simd.h"
#include "cc/kernels/matrix/plan.h"

namespace keras_scan::matrix {

// One worker, which runs tasks until `next_task` has passed the last.
template <cpu::Simd kTarget>
void Work(const MatrixCall& call, const Call& buffers, const Plan& plan, void* workspace,
          int64_t worker, std::atomic<int64_t>& next_task);

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_CPU_H_
