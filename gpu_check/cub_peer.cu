// CUB's running sum of one float32 line as an FFI handler, to be timed in the same way as ours.

#include <cub/device/device_scan.cuh>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static ffi::Error CubSum(cudaStream_t stream, ffi::Buffer<ffi::F32> x,
                         ffi::ResultBuffer<ffi::F32> y, ffi::ResultBuffer<ffi::U8> workspace) {
  size_t bytes = workspace->size_bytes();
  const cudaError_t status = cub::DeviceScan::InclusiveSum(
      workspace->untyped_data(), bytes, x.typed_data(), y->typed_data(), x.element_count(), stream);
  return status == cudaSuccess ? ffi::Error::Success()
                               : ffi::Error::Internal(cudaGetErrorString(status));
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(CubSumHandler, CubSum,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .Arg<ffi::Buffer<ffi::F32>>()
                                  .Ret<ffi::Buffer<ffi::F32>>()
                                  .Ret<ffi::Buffer<ffi::U8>>());
