// What a trial needs of a GPU, with no framework to supply the memory and the stream.

#include <cuda_runtime.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cc/kernels/devices.h"

namespace keras_scan::cuda {
namespace {

Error ToError(cudaError_t status) {
  return status == cudaSuccess ? Error() : Error(cudaGetErrorString(status));
}

// A call's buffers in one allocation, each aligned and aliased as its original is.
class Mirror {
 public:
  explicit Mirror(const Call& call) : size_(WorkspaceBytes(call)) {
    for (const Buffer& operand : call.operands()) Add(operand);
    for (const Buffer& result : call.results()) Add(result);
  }

  cudaError_t Allocate() {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, size_ + 1);
    memory_.reset(static_cast<char*>(memory));
    return status;
  }

  // The workspace starts as rubbish, as a framework's may.
  Error Upload() const {
    Error error = ToError(cudaMemsetAsync(memory_.get(), 0x55, size_, cudaStreamPerThread));
    for (const auto& [host, place] : places_) {
      if (!error) error = Copy(memory_.get() + place.offset, host, place.bytes);
    }
    return error;
  }

  Error Download(const Buffer& result) const {
    return result.bytes() == 0 ? Error() : Copy(result.data, OnDevice(result), result.bytes());
  }

  void* workspace() const { return memory_.get(); }
  void* OnDevice(const Buffer& buffer) const {
    return buffer.bytes() == 0 ? buffer.data : memory_.get() + places_.at(buffer.data).offset;
  }

 private:
  struct Place {
    size_t offset, bytes;
  };

  void Add(const Buffer& buffer) {
    if (buffer.bytes() == 0 || places_.count(buffer.data)) return;
    const size_t offset = RoundUp(size_, 256) + reinterpret_cast<uintptr_t>(buffer.data) % 16;
    places_[buffer.data] = {offset, buffer.bytes()};
    size_ = offset + buffer.bytes();
  }

  static Error Copy(void* to, const void* from, size_t bytes) {
    return ToError(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
  }

  size_t size_;
  std::map<void*, Place> places_;
  std::unique_ptr<char, cudaError_t (*)(void*)> memory_{nullptr, cudaFree};
};

Error RunOn(const Mirror& mirror, const Call& on_host) {
  std::vector<Buffer> operands(on_host.operands().begin(), on_host.operands().end());
  for (Buffer& operand : operands) operand.data = mirror.OnDevice(operand);
  Call call(on_host.spec(), on_host.attributes());
  if (Error error = call.Bind(operands)) return error;
  for (size_t i = 0; i < call.results().size(); ++i) {
    call.PlaceResult(i, mirror.OnDevice(on_host.results()[i]));
  }

  if (Error error = mirror.Upload()) return error;
  if (Error error = Launch(call, mirror.workspace(), cudaStreamPerThread)) return error;
  for (const Buffer& result : on_host.results()) {
    if (Error error = mirror.Download(result)) return error;
  }
  return {};
}

}  // namespace

Error CurrentGpu(int& gpu) { return ToError(cudaGetDevice(&gpu)); }

Error KindOf(int gpu, std::string& kind) {
  cudaDeviceProp properties;
  if (Error error = ToError(cudaGetDeviceProperties(&properties, gpu))) return error;
  kind = std::string(properties.name) + " (sm_" +
         std::to_string(10 * properties.major + properties.minor) + ")";
  return {};
}

std::optional<Failure> RunFromHost(const Call& on_host, int gpu) {
  Mirror mirror(on_host);
  cudaError_t status = cudaSetDevice(gpu);
  if (status == cudaSuccess) status = mirror.Allocate();
  if (status != cudaSuccess) {
    return {{status == cudaErrorMemoryAllocation ? Failure::kOutOfMemory : Failure::kRefused,
             cudaGetErrorString(status)}};
  }
  const Error error = RunOn(mirror, on_host);
  if (Error fault = ToError(cudaStreamSynchronize(cudaStreamPerThread))) {
    return {{Failure::kFault, *fault}};
  }
  if (error) return {{Failure::kRefused, *error}};
  return {};
}

}  // namespace keras_scan::cuda
