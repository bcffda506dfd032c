#include "cc/kernels/scan/simd.h"

namespace keras_scan::scan {

template void Run<cpu::Simd::KS_TARGET, Complex<float>>(const ScanCall&, void*,
                                                        const cpu::Threads&);
template void Run<cpu::Simd::KS_TARGET, Complex<double>>(const ScanCall&, void*,
                                                         const cpu::Threads&);

}  // namespace keras_scan::scan
