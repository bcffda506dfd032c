// The CUDA kernels on a real GPU. A call's buffers are copied there, and its results back.

#include <cuda_runtime.h>

#include <cstdint>
#include <map>
#include <stdexcept>
#include <vector>

#include "cc/kernels/devices.h"
#include "tests/cc/device.h"

namespace keras_scan::device {
namespace {

void Check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// Copies of host buffers, each aligned and aliased as its original is.
class Mirror {
 public:
  ~Mirror() {
    for (const auto& [host, copy] : copies_) cudaFree(copy.allocation);
  }

  void* OnDevice(void* pointer, size_t bytes, bool is_result = false) {
    if (pointer == nullptr || bytes == 0) return pointer;
    Copy& copy = copies_[pointer];
    if (copy.allocation == nullptr) {
      const size_t skew = reinterpret_cast<uintptr_t>(pointer) % 16;
      Check(cudaMalloc(&copy.allocation, skew + bytes));
      copy.data = static_cast<char*>(copy.allocation) + skew;
      Check(cudaMemcpy(copy.data, pointer, bytes, cudaMemcpyHostToDevice));
    }
    if (is_result) copy.result_bytes = bytes;
    return copy.data;
  }

  void CopyResultsBack() {
    Check(cudaDeviceSynchronize());
    for (const auto& [host, copy] : copies_) {
      Check(cudaMemcpy(host, copy.data, copy.result_bytes, cudaMemcpyDeviceToHost));
    }
  }

 private:
  struct Copy {
    void *allocation = nullptr, *data = nullptr;
    size_t result_bytes = 0;
  };
  std::map<void*, Copy> copies_;
};

}  // namespace

void Configure(int /*variant*/, int /*schedule*/) {}

Error Run(const Call& on_host) {
  Mirror mirror;
  std::vector<Buffer> operands(on_host.operands().begin(), on_host.operands().end());
  for (Buffer& operand : operands) operand.data = mirror.OnDevice(operand.data, operand.bytes());
  Call call(on_host.spec(), on_host.attributes());
  if (Error error = call.Bind(operands)) return error;
  for (size_t i = 0; i < call.results().size(); ++i) {
    const Buffer& result = on_host.results()[i];
    call.PlaceResult(i, mirror.OnDevice(result.data, result.bytes(), /*is_result=*/true));
  }
  std::vector<char> rubbish(cuda::WorkspaceBytes(call), 0x55);
  const Error error = cuda::Launch(call, mirror.OnDevice(rubbish.data(), rubbish.size()), nullptr);
  mirror.CopyResultsBack();
  return error;
}

}  // namespace keras_scan::device
