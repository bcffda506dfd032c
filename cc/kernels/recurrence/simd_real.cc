#include "cc/kernels/recurrence/simd.h"

namespace keras_scan::recurrence {

template void Run<cpu::Simd::KS_TARGET, float>(const RecurrenceCall&, void*, const cpu::Threads&);
template void Run<cpu::Simd::KS_TARGET, double>(const RecurrenceCall&, void*, const cpu::Threads&);

}  // namespace keras_scan::recurrence
