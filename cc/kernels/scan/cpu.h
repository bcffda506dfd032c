// The part of the CPU kernels that simd.h defines for each SIMD target and element.

#ifndef CC_KERNELS_SCAN_CPU_H_
#define CC_KERNELS_SCAN_CPU_H_

#include "cc/cpu/simd.h"
#include "cc/cpu/threads.h"
#include "cc/kernels/scan/call.h"

namespace keras_scan::scan {

template <cpu::Simd kTarget, class T>
void Run(const ScanCall& call, void* workspace, const cpu::Threads& threads);

}  // namespace keras_scan::scan

#endif  // CC_KERNELS_SCAN_CPU_H_
