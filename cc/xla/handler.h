// What the FFI handlers share. They need the FFI headers alone, so they also run under JAX.
//
// A custom call has the op's operands, its attributes, and its name as the attribute `op`. It gives
// the op's results, then a workspace of bytes.

#ifndef CC_XLA_HANDLER_H_
#define CC_XLA_HANDLER_H_

#include <cstddef>
#include <functional>

#include "cc/core/call.h"
#include "xla/ffi/api/ffi.h"

// tensorflow-cpu exports this function but not XLA_FFI_GetApi, and its header moves between
// releases of TensorFlow.
namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();
}  // namespace xla::ffi

namespace keras_scan {

// Checks a custom call against its op's spec, then has `run` run it.
xla::ffi::Error Handle(xla::ffi::Dictionary given, xla::ffi::RemainingArgs arguments,
                       xla::ffi::RemainingRets returns, size_t (*workspace_bytes)(const Call&),
                       const std::function<xla::ffi::Error(const Call&, void* workspace)>& run);

extern "C" {
XLA_FFI_Error* KerasScanHostHandler(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* KerasScanCudaHandler(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* KerasScanHostAssertion(XLA_FFI_CallFrame* frame);
}

}  // namespace keras_scan

#endif  // CC_XLA_HANDLER_H_
