// The CUDA handler, with a count of its calls. A CUDA graph that XLA replays makes none.

#include <atomic>

#include "cc/xla/handler.h"

static std::atomic<int> calls;

extern "C" XLA_FFI_Error* CountedHandler(XLA_FFI_CallFrame* frame) {
  ++calls;
  return KerasScanCudaHandler(frame);
}

extern "C" int HandlerCalls() { return calls; }
