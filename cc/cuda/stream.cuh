// Checked launches.

#ifndef CC_CUDA_STREAM_CUH_
#define CC_CUDA_STREAM_CUH_

#include <cuda_runtime.h>

#include <cstdint>
#include <limits>
#include <string>

#include "cc/core/error.h"
#include "cc/core/types.h"
#include "cc/cuda/tuning.h"

// The shared memory that the launch asked for.
extern __shared__ uint4 dynamic_shared[];

namespace keras_scan::cuda {

struct BlockSize {
  int threads = kThreads;
  size_t shared_bytes = 0;    // Of dynamic_shared.
  size_t declared_bytes = 0;  // Of the kernel's own shared variables, if the sum may be large.
};

// Enqueues work until something fails, and then keeps that error. Empty work is not enqueued.
class Stream {
 public:
  explicit Stream(void* stream) : stream_(static_cast<cudaStream_t>(stream)) {}

  void Clear(void* memory, size_t bytes) {
    if (!error_ && bytes > 0) Check(cudaMemsetAsync(memory, 0, bytes, stream_));
  }

  template <class... Parameters, class... Arguments>
  void LaunchBlocksOf(BlockSize size, void (*kernel)(Parameters...), int64_t blocks,
                      Arguments... arguments) {
    if (blocks > std::numeric_limits<int32_t>::max()) Fail("the tensor needs too many blocks");
    if (error_ || blocks == 0) return;
    if (size.shared_bytes + size.declared_bytes > kSharedBytesUnasked) {
      // The same limit for every launch, as other threads may be making theirs.
      Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 kMaxSharedBytes - size.declared_bytes));
    }
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(size.threads);
    config.dynamicSmemBytes = size.shared_bytes;
    config.stream = stream_;
    Check(cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  template <class Kernel, class... Arguments>
  void Launch(Kernel kernel, int64_t blocks, Arguments... arguments) {
    LaunchBlocksOf(BlockSize(), kernel, blocks, arguments...);
  }

  // Launches a thread for each of `count` items, which it finds with ThreadIndex().
  template <class Kernel, class... Arguments>
  void ForEach(Kernel kernel, int64_t count, Arguments... arguments) {
    Launch(kernel, CeilDiv(count, kThreads), arguments...);
  }

  // Of the GPU that the work goes to. After a failure it is 1, which is safe to plan with.
  int Attribute(cudaDeviceAttr attribute) {
    int gpu = 0, value = 0;
    Check(cudaGetDevice(&gpu));
    Check(cudaDeviceGetAttribute(&value, attribute, gpu));
    return error_ ? 1 : value;
  }

  void Fail(const std::string& cause) {
    if (!error_) error_ = "keras-scan could not launch a CUDA kernel: " + cause;
  }

  const Error& error() const { return error_; }

 private:
  void Check(cudaError_t status) {
    if (status != cudaSuccess) Fail(cudaGetErrorString(status));
  }

  cudaStream_t stream_;
  Error error_;
};

__device__ inline int64_t ThreadIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_STREAM_CUH_
