#include "cc/kernels/scan/cuda.cuh"

namespace keras_scan::scan {

template void Launch<double>(const ScanCall&, void*, cuda::Stream&);
template void Launch<int64_t>(const ScanCall&, void*, cuda::Stream&);

}  // namespace keras_scan::scan
