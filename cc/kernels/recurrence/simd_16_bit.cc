#include "cc/kernels/recurrence/simd.h"

namespace keras_scan::recurrence {

template void Run<cpu::Simd::KS_TARGET, Float16>(const RecurrenceCall&, void*, const cpu::Threads&);
template void Run<cpu::Simd::KS_TARGET, BFloat16>(const RecurrenceCall&, void*,
                                                  const cpu::Threads&);

}  // namespace keras_scan::recurrence
