// The part of the CPU kernels that simd.cc defines for each SIMD target.

#ifndef CC_KERNELS_SELECTION_CPU_H_
#define CC_KERNELS_SELECTION_CPU_H_

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/selection/call.h"
#include "cc/kernels/selection/cpu_channel_map.h"

namespace keras_scan::selection {

template <cpu::Simd kTarget>
void Run(const SelectionCall& call, const ChannelMap& map, const cpu::Threads& threads);

}  // namespace keras_scan::selection

#endif  // CC_KERNELS_SELECTION_CPU_H_
