// The launchers behind cuda.h, for calls that are not empty.

#ifndef CC_CUDA_LAUNCHERS_CUH_
#define CC_CUDA_LAUNCHERS_CUH_

#include "cc/core/call.h"
#include "cc/cuda/stream.cuh"

namespace keras_scan::cuda {

// Each element type is compiled from scan.cu on its own.
template <class T>
void LaunchScan(const ScanCall& call, char* workspace, Stream& stream);

size_t SelectionWorkspaceBytes(const SelectCall& call);
void LaunchSelection(const SelectCall& call, void* workspace, Stream& stream);

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LAUNCHERS_CUH_
