// The part of the CPU kernels that simd.cc defines for each SIMD target.

#ifndef CC_KERNELS_GATE_CPU_H_
#define CC_KERNELS_GATE_CPU_H_

#include <cstdint>

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/gate/call.h"

namespace keras_scan::gate {

// The steps are cut into this many equal parts.
template <cpu::Simd kTarget>
void Run(const GateCall& call, const Call& buffers, int64_t parts, void* workspace,
         const cpu::Threads& threads);

}  // namespace keras_scan::gate

#endif  // CC_KERNELS_GATE_CPU_H_
