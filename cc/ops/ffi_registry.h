// Makes a handler of cc/xla known to the XLA inside TensorFlow.

#ifndef CC_OPS_FFI_REGISTRY_H_
#define CC_OPS_FFI_REGISTRY_H_

#include <string_view>

#include "cc/xla/handler.h"

// tensorflow-cpu exports this function but not XLA_FFI_GetApi, and its header moves between
// releases of TensorFlow.
namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();
}  // namespace xla::ffi

namespace keras_scan {

inline void RegisterHandler(std::string_view target, std::string_view platform,
                            XLA_FFI_Handler* handler) {
  xla::ffi::Ffi::RegisterStaticHandler(xla::ffi::GetXlaFfiApi(), target, platform, handler);
}

}  // namespace keras_scan

#endif  // CC_OPS_FFI_REGISTRY_H_
