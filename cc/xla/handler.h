// What the FFI handlers share. They need the FFI headers alone, so they also run under JAX.
//
// A custom call takes the op's operands and the fields of Signature as attributes. It gives the
// op's results, then a workspace of bytes.

#ifndef CC_XLA_HANDLER_H_
#define CC_XLA_HANDLER_H_

#include <cstddef>
#include <functional>

#include "cc/core/signature.h"
#include "xla/ffi/api/ffi.h"

XLA_FFI_REGISTER_ENUM_ATTR_DECODING(keras_scan::Op);
XLA_FFI_REGISTER_ENUM_ATTR_DECODING(keras_scan::CombinerKind);
XLA_FFI_REGISTER_STRUCT_ATTR_DECODING(
    keras_scan::Signature, StructMember<keras_scan::Op>("op"),
    StructMember<keras_scan::CombinerKind>("combiner"), StructMember<int64_t>("axis"),
    StructMember<bool>("exclusive"), StructMember<bool>("reverse"),
    StructMember<int64_t>("min_channels"), StructMember<int32_t>("initial_states"),
    StructMember<int32_t>("row_splits"), StructMember<int32_t>("segment_ids"),
    StructMember<int32_t>("live_lengths"));

namespace keras_scan {

// Checks a custom call's buffers against its signature, then has `run` run it.
xla::ffi::Error Handle(const Signature& signature, xla::ffi::RemainingArgs arguments,
                       xla::ffi::RemainingRets returns, size_t (*workspace_bytes)(const Call&),
                       const std::function<xla::ffi::Error(const Call&, void* workspace)>& run);

}  // namespace keras_scan

extern "C" {
XLA_FFI_Error* KerasScanHostHandler(XLA_FFI_CallFrame* frame);
XLA_FFI_Error* KerasScanCudaHandler(XLA_FFI_CallFrame* frame);
}

#endif  // CC_XLA_HANDLER_H_
