// The CUDA kernels on a real GPU. A call's buffers are copied there, and its results back.

#include <cuda_runtime.h>

#include <cstdint>
#include <map>
#include <stdexcept>
#include <vector>

#include "cc/cuda/cuda.h"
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

  template <class T>
  void Redirect(T*& pointer, size_t bytes) {
    if (pointer == nullptr || bytes == 0) return;
    Copy& copy = copies_[pointer];
    if (copy.allocation == nullptr) {
      const size_t skew = reinterpret_cast<uintptr_t>(pointer) % 16;
      Check(cudaMalloc(&copy.allocation, skew + bytes));
      copy.data = static_cast<char*>(copy.allocation) + skew;
      Check(cudaMemcpy(copy.data, pointer, bytes, cudaMemcpyHostToDevice));
    }
    if constexpr (!std::is_const_v<T>) copy.result_bytes = bytes;
    pointer = static_cast<T*>(copy.data);
  }

  void Redirect(IndexArray& indices) {
    Redirect(indices.data, indices.size * (indices.is_64_bit ? 8 : 4));
  }

  void Redirect(ScanCall& call) {
    const size_t bytes = call.view.size() * call.element_bytes;
    const size_t gate_bytes = call.combiner == CombinerKind::kRecurrence ? bytes : 0;
    for (const void** input : {&call.x, &call.y, &call.dy}) Redirect(*input, bytes);
    Redirect(call.result, bytes);
    Redirect(call.gates, gate_bytes);
    Redirect(call.d_gates, gate_bytes);
    Redirect(call.initial, call.initial_bytes());
    Redirect(call.d_initial, call.initial_bytes());
    Redirect(call.borders.values);
    Redirect(call.borders.live_length, sizeof(int32_t));
  }

  void Redirect(SelectCall& call) {
    const size_t channel_bytes = call.view.outer * call.view.inner * call.element_bytes;
    Redirect(call.input, call.input_channels() * channel_bytes);
    Redirect(call.result, call.result_channels() * channel_bytes);
    Redirect(call.indices);
  }

  void CopyResultsBack() {
    Check(cudaDeviceSynchronize());
    for (const auto& [host, copy] : copies_) {
      Check(cudaMemcpy(const_cast<void*>(host), copy.data, copy.result_bytes,
                       cudaMemcpyDeviceToHost));
    }
  }

 private:
  struct Copy {
    void *allocation = nullptr, *data = nullptr;
    size_t result_bytes = 0;
  };
  std::map<const void*, Copy> copies_;
};

}  // namespace

void Configure(int /*variant*/, int /*schedule*/) {}

Error Run(const Call& on_host) {
  Mirror mirror;
  Call call = on_host;
  std::visit([&](auto& kind) { mirror.Redirect(kind); }, call);
  std::vector<char> rubbish(cuda::WorkspaceBytes(call), 0x55);
  const void* workspace = rubbish.data();
  mirror.Redirect(workspace, rubbish.size());
  const Error error = cuda::Launch(call, const_cast<void*>(workspace), nullptr);
  mirror.CopyResultsBack();
  return error;
}

}  // namespace keras_scan::device
