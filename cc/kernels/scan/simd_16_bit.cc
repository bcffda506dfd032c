#include "cc/kernels/scan/simd.h"

namespace keras_scan::scan {

template void Run<cpu::Simd::KS_TARGET, Float16>(const ScanCall&, void*, const cpu::Threads&);
template void Run<cpu::Simd::KS_TARGET, BFloat16>(const ScanCall&, void*, const cpu::Threads&);

}  // namespace keras_scan::scan
