// The functions of CUDA's runtime, cuBLAS and cuDNN that must give something.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <algorithm>
#include <cstring>

#include "tests/stand_in/answer.h"
#include "tests/stand_in/machine.h"
#include "tests/stand_in/properties.h"

using namespace keras_scan::stand_in;

cudaError_t cudaRuntimeGetVersion(int* version) { return Answer(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int* version) { return Answer(version, kDriverVersion); }
cudaError_t cudaGetDeviceCount(int* count) { return Answer(count, kGpus); }
cudaError_t cudaGetDevice(int* gpu) { return Answer(gpu, std::max(CurrentGpu(), 0)); }
cudaError_t cudaSetDevice(int gpu) { return Answer(&CurrentContext(), ContextOf(gpu)); }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* kernel, const void*) { return NewHandle(kernel); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return Answer(value, Attribute(attribute));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int) {
  *gpu = {};
  strcpy(gpu->name, kName);
  gpu->totalGlobalMem = kMemoryBytes;
  gpu->major = Attribute(cudaDevAttrComputeCapabilityMajor);
  gpu->multiProcessorCount = Attribute(cudaDevAttrMultiProcessorCount);
  gpu->warpSize = Attribute(cudaDevAttrWarpSize);
  gpu->maxThreadsPerBlock = kBlockThreads;
  gpu->maxThreadsPerMultiProcessor = Attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  gpu->sharedMemPerBlock = Attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  gpu->clockRate = Attribute(cudaDevAttrClockRate);
  gpu->memoryClockRate = Attribute(cudaDevAttrMemoryClockRate);
  gpu->memoryBusWidth = Attribute(cudaDevAttrGlobalMemoryBusWidth);
  for (int axis = 0; axis < 3; ++axis) {
    gpu->maxThreadsDim[axis] = Attribute(cudaDevAttrMaxBlockDimX + axis);
    gpu->maxGridSize[axis] = Attribute(cudaDevAttrMaxGridDimX + axis);
  }
  return Success();
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* kernel, const void*) {
  *kernel = {};
  kernel->maxThreadsPerBlock = kBlockThreads;
  kernel->ptxVersion = kernel->binaryVersion = 10 * Attribute(cudaDevAttrComputeCapabilityMajor);
  return Success();
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   size_t, unsigned) {
  return Answer(blocks, 2);
}

cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t stream) {
  RecordLaunch("stock", stream);
  return Success();
}

extern "C" void** __cudaRegisterFatBinary(void*) { return new void*; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) { return NewHandle(handle); }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return NewHandle(handle); }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return NewHandle(handle); }
size_t cudnnGetVersion() { return CUDNN_VERSION; }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* found, int* count) {
  *found = {};
  return Answer(count, 1);
}
cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value) {
  return Answer(value, part == MAJOR_VERSION ? CUBLAS_VER_MAJOR : CUBLAS_VER_MINOR);
}
cudnnStatus_t cudnnGetProperty(libraryPropertyType part, int* value) {
  return Answer(value, part == MAJOR_VERSION ? CUDNN_MAJOR : CUDNN_MINOR);
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t,
                                           cudnnBackendDescriptor_t* descriptor) {
  return NewHandle(descriptor);
}

// A convolution has one engine, whose every number is 0.
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t* count, void* values) {
  const bool is_number = type == CUDNN_TYPE_INT64;
  const bool is_engine = name == CUDNN_ATTR_ENGINEHEUR_RESULTS ||
                         name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG ||
                         name == CUDNN_ATTR_ENGINECFG_ENGINE;
  if (is_number && wanted > 0) *static_cast<int64_t*>(values) = 0;
  if (count) *count = is_number || is_engine;
  return Success();
}
