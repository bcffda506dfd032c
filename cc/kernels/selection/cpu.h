// The part of the CPU kernels that simd.cc defines for each SIMD target.

#ifndef CC_KERNELS_SELECTION_CPU_H_
#define CC_KERNELS_SELECTION_CPU_H_

#include <cstdint>

#include "cc/cpu/simd.h"
#include "cc/kernels/selection/call.h"
#include "cc/kernels/selection/cpu_channel_map.h"

namespace keras_scan::selection {

// Fills a range of slices. Slice s is the `inner` elements of result channel s % channels in line
// s / channels. If a line fits in a vector, `begin` must be the start of one.
template <cpu::Simd kTarget>
void SelectSlices(const SelectCall& call, const ChannelMap& map, int64_t begin, int64_t end);

}  // namespace keras_scan::selection

#endif  // CC_KERNELS_SELECTION_CPU_H_
