// The CUDA kernels, which compile side by side in a file for each kind of element.

#ifndef CC_KERNELS_SCAN_CUDA_CUH_
#define CC_KERNELS_SCAN_CUDA_CUH_

#include "cc/cuda/device_launch.cuh"
#include "cc/kernels/scan/recipes.h"

namespace keras_scan::scan {

template <class T>
void Launch(const ScanCall& call, void* workspace, cuda::Stream& stream) {
  VisitRecipe<T>(call, [&](const Job& job, auto passes) {
    cuda::PassLauncher launch(job, workspace, stream);
    passes(launch);
  });
}

}  // namespace keras_scan::scan

#endif  // CC_KERNELS_SCAN_CUDA_CUH_
