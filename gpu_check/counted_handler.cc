// The CUDA handler, with a count of its calls. A CUDA graph that XLA replays makes none.
//
// Only here may XLA record it in a graph. The library's own handler waits for a GPU to show that
// this is safe.

#include <atomic>

#include "cc/xla/handler.h"

static std::atomic<int> calls;

extern "C" XLA_FFI_Error* CountedHandler(XLA_FFI_CallFrame* frame) {
  ++calls;
  XLA_FFI_Error* const error = keras_scan::KerasScanCudaHandler(frame);
  auto* const query = frame->extension_start;  // Its type differs between versions of JAX.
  if (query && query->type == XLA_FFI_Extension_Metadata) {
    reinterpret_cast<XLA_FFI_Metadata_Extension*>(query)->metadata->traits |=
        XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
  }
  return error;
}

extern "C" int HandlerCalls() { return calls; }
