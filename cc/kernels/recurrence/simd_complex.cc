#include "cc/kernels/recurrence/simd.h"

namespace keras_scan::recurrence {

template void Run<cpu::Simd::KS_TARGET, Complex<float>>(const RecurrenceCall&, void*,
                                                        const cpu::Threads&);
template void Run<cpu::Simd::KS_TARGET, Complex<double>>(const RecurrenceCall&, void*,
                                                         const cpu::Threads&);

}  // namespace keras_scan::recurrence
