#include "cc/kernels/scan/cuda.cuh"

namespace keras_scan::scan {

template void Launch<float>(const ScanCall&, void*, cuda::Stream&);
template void Launch<int32_t>(const ScanCall&, void*, cuda::Stream&);

}  // namespace keras_scan::scan
