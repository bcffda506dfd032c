// The part of the CPU kernels that simd.cc defines for each SIMD target.

#ifndef CC_KERNELS_CHAIN_CPU_H_
#define CC_KERNELS_CHAIN_CPU_H_

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/chain/tables.h"

namespace keras_scan::chain {

// Once the tables are filled.
template <cpu::Simd kTarget>
void WalkParts(const ChainCall& call, const Call& buffers, const Plan& plan, void* workspace,
               const cpu::Threads& threads);

}  // namespace keras_scan::chain

#endif  // CC_KERNELS_CHAIN_CPU_H_
