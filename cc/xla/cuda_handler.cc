#include "cc/xla/handler.h"

namespace keras_scan {
namespace {

namespace ffi = xla::ffi;

ffi::Error RunOnGpu(void* stream, XLA_FFI_Attrs attributes, ffi::RemainingArgs arguments,
                    ffi::RemainingRets returns) {
  const auto run = [stream](KerasScanPlan* plan, void* const* buffers, void* workspace) {
    const KerasScanError error = KerasScanLaunchOnCuda(plan, buffers, workspace, stream);
    return error ? ffi::Error::Internal(error) : ffi::Error::Success();
  };
  return Handle(attributes, arguments, returns, KerasScanCudaWorkspaceBytes, run);
}

}  // namespace

// XLA's CPU client has no stream to give, so a build for the emulator binds none.
#ifdef KS_EMULATED
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    KerasScanCudaHandler, [](auto... given) { return RunOnGpu(nullptr, given...); },
    ffi::Ffi::Bind().Attrs<XLA_FFI_Attrs>().RemainingArgs().RemainingRets());
#else
XLA_FFI_DEFINE_HANDLER_SYMBOL(KerasScanCudaHandler, RunOnGpu,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<void*> >()
                                  .Attrs<XLA_FFI_Attrs>()
                                  .RemainingArgs()
                                  .RemainingRets());
#endif

}  // namespace keras_scan
