#include "cc/kernels/scan/cuda.cuh"

namespace keras_scan::scan {

template void Launch<Complex<float>>(const ScanCall&, void*, cuda::Stream&);
template void Launch<Complex<double>>(const ScanCall&, void*, cuda::Stream&);

}  // namespace keras_scan::scan
