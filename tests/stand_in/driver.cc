// The functions of the CUDA driver that must give something. All others just report success.

#include <cuda.h>
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tests/stand_in/answer.h"
#include "tests/stand_in/machine.h"
#include "tests/stand_in/properties.h"

using namespace keras_scan::stand_in;

namespace {

void* Pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

Success Copy(void* to, const void* from, size_t bytes) {
  const bool to_host = GpuThatHolds(to) == kHost;
  if (to_host != (GpuThatHolds(from) == kHost)) Record(to_host ? "to_host" : "to_device");
  memmove(to, from, bytes);
  return {};
}

}  // namespace

// Devices.

CUresult cuDriverGetVersion(int* version) { return Answer(version, kDriverVersion); }
CUresult cuDeviceGetCount(int* count) { return Answer(count, kGpus); }
CUresult cuDeviceGet(CUdevice* gpu, int number) { return Answer(gpu, number); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return Answer(bytes, kMemoryBytes); }
CUresult cuDeviceCanAccessPeer(int* can, CUdevice, CUdevice) { return Answer(can, true); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return Answer(value, Attribute(attribute));
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  snprintf(name, size, "%s", kName);
  return Success();
}
CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice gpu) {
  snprintf(id, size, "0000:%02x:00.0", gpu + 1);
  return Success();
}

// Contexts.

CUresult cuCtxGetCurrent(CUcontext* context) { return Answer(context, CurrentContext()); }
CUresult cuCtxSetCurrent(CUcontext context) { return Answer(&CurrentContext(), context); }
CUresult cuCtxGetDevice(CUdevice* gpu) { return Answer(gpu, CurrentGpu()); }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice gpu) {
  return Answer(context, ContextOf(gpu));
}
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* is_active) {
  *flags = 0;
  return Answer(is_active, false);
}

// Memory.

CUresult cuMemGetInfo(size_t* free, size_t* total) { return Answer(free, *total = kMemoryBytes); }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Answer(address, Allocate(bytes, CurrentGpu()));
}
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return Answer(address, Allocate(bytes, kHost));
}
CUresult cuMemFree(CUdeviceptr address) {
  Free(Pointer(address));
  return Success();
}
CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return Answer(bytes, 4096);
}
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  return cuMemAlloc(address, bytes);
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp*,
                     unsigned long long) {
  return NewHandle(handle);
}
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const int gpu = GpuThatHolds(Pointer(address));
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return Answer(static_cast<CUcontext*>(value), ContextOf(std::max(gpu, 0)));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return Answer(static_cast<unsigned*>(value),
                    gpu == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return Answer(static_cast<int*>(value), gpu);
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

// Copies are real, and done at once.

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return Copy(Pointer(to), from, bytes);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return Copy(to, Pointer(from), bytes);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return Copy(Pointer(to), from, bytes);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return Copy(to, Pointer(from), bytes);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return Copy(Pointer(to), Pointer(from), bytes);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes,
                           CUstream) {
  return Copy(Pointer(to), Pointer(from), bytes);
}

// Streams and events.

CUresult cuEventCreate(CUevent* event, unsigned) { return NewHandle(event); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  return Answer(milliseconds, 1);
}
CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return Answer(stream, new Stream{CurrentGpu()});
}
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}
CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return Answer(least, *greatest = 0);
}
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return Answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void* data) {
  function(data);
  return Success();
}

// Code.

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  // XLA's code is a bare ELF file. TensorFlow's own kernels come wrapped, for many architectures.
  if (memcmp(image, ELFMAG, SELFMAG) == 0) Record("compiled");
  return NewHandle(module);
}
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {  // Before TensorFlow 2.22.
  return cuModuleLoadData(module, image);
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return NewHandle(function);
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule, const char*) {
  constexpr size_t kLargestConstant = 1 << 24;
  if (bytes) *bytes = kLargestConstant;
  return cuMemAlloc(address, kLargestConstant);
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  return Answer(value, attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? kBlockThreads : 0);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, size_t) {
  return Answer(blocks, 2);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction, int, size_t,
                                                              unsigned) {
  return Answer(blocks, 2);
}
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream stream, void**, void**) {
  RecordLaunch("stock", stream);
  return Success();
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction, void**, void**) {
  RecordLaunch("stock", config->hStream);
  return Success();
}
