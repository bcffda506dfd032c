#include "cc/kernels/scan/simd.h"

namespace keras_scan::scan {

template void Run<cpu::Simd::KS_TARGET, float>(const ScanCall&, void*, const cpu::Threads&);
template void Run<cpu::Simd::KS_TARGET, int32_t>(const ScanCall&, void*, const cpu::Threads&);

}  // namespace keras_scan::scan
