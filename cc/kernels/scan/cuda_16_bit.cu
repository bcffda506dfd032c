#include "cc/kernels/scan/cuda.cuh"

namespace keras_scan::scan {

template void Launch<Float16>(const ScanCall&, void*, cuda::Stream&);
template void Launch<BFloat16>(const ScanCall&, void*, cuda::Stream&);

}  // namespace keras_scan::scan
