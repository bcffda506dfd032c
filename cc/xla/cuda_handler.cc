#include "cc/kernels/devices.h"
#include "cc/trial/verdict.h"
#include "cc/xla/handler.h"

namespace keras_scan {
namespace {

namespace ffi = xla::ffi;

ffi::Error RunOnGpu(void* stream, ffi::Dictionary attributes, ffi::RemainingArgs arguments,
                    ffi::RemainingRets returns) {
  const auto run = [stream](const Call& call, void* workspace) {
    Error error = trial::VerdictOnLaunch(call.spec());
    if (!error) error = cuda::Launch(call, workspace, stream);
    return error ? ffi::Error::Internal(*error) : ffi::Error::Success();
  };
  return Handle(attributes, arguments, returns, cuda::WorkspaceBytes, run);
}

}  // namespace

// XLA's CPU client has no stream to give, so a build for the emulator binds none.
#ifdef KS_EMULATED
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    KerasScanCudaHandler, [](auto... given) { return RunOnGpu(nullptr, given...); },
    ffi::Ffi::Bind().Attrs().RemainingArgs().RemainingRets());
#else
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    KerasScanCudaHandler, RunOnGpu,
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*> >().Attrs().RemainingArgs().RemainingRets());
#endif

}  // namespace keras_scan
