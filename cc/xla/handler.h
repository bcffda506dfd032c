// What the FFI handlers share. They need the FFI headers alone, so they also run under JAX.
//
// A custom call has the op's operands, its attributes, and its name as the attribute `op`. It gives
// the op's results, then a workspace of bytes.

#ifndef CC_XLA_HANDLER_H_
#define CC_XLA_HANDLER_H_

#include <cstddef>
#include <functional>
#include <optional>

#include "cc/capi/keras_scan.h"
#include "xla/ffi/api/ffi.h"

// Not every version of ffi::Dictionary can list its entries, so a handler takes them undecoded.
template <>
struct xla::ffi::AttrDecoding<XLA_FFI_Attrs> {
  using Type = XLA_FFI_Attrs;
  static std::optional<Type> Decode(XLA_FFI_AttrType, void* all, DiagnosticEngine&) {
    return *static_cast<Type*>(all);
  }
};

namespace keras_scan {

using RunPlan =
    std::function<xla::ffi::Error(KerasScanPlan*, void* const* buffers, void* workspace)>;

// Plans a custom call and checks its buffers, then has `run` run it.
xla::ffi::Error Handle(const XLA_FFI_Attrs& attributes, xla::ffi::RemainingArgs arguments,
                       xla::ffi::RemainingRets returns,
                       size_t (*workspace_bytes)(const KerasScanPlan*), const RunPlan& run);

extern "C" {
XLA_FFI_Error* KerasScanHostHandler(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* KerasScanCudaHandler(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* KerasScanHostAssertion(XLA_FFI_CallFrame* frame);
}

}  // namespace keras_scan

#endif  // CC_XLA_HANDLER_H_
