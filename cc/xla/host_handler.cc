#include <algorithm>
#include <string>
#include <string_view>

#include "cc/capi/plan.h"
#include "cc/xla/handler.h"

namespace keras_scan {
namespace {

namespace ffi = xla::ffi;

// No Future is needed: a run works on this thread too, and never waits for a queued task.
ffi::Error RunOnHost(ffi::ThreadPool pool, XLA_FFI_Attrs attributes, ffi::RemainingArgs arguments,
                     ffi::RemainingRets returns) {
  const KerasScanThreads threads = ThreadsOf(pool, std::max<int>(pool.num_threads(), 1));
  const auto run = [&](KerasScanPlan* plan, void* const* buffers, void* workspace) {
    const KerasScanError error = KerasScanRunOnCpu(plan, buffers, workspace, &threads);
    return error ? ffi::Error::InvalidArgument(error) : ffi::Error::Success();
  };
  return Handle(attributes, arguments, returns, KerasScanCpuWorkspaceBytes, run);
}

ffi::Error AssertOnHost(ffi::BufferR0<ffi::PRED> condition, std::string_view message,
                        ffi::RemainingRets) {
  return *condition.typed_data() ? ffi::Error::Success()
                                 : ffi::Error::InvalidArgument(std::string(message));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(KerasScanHostAssertion, AssertOnHost,
                              ffi::Ffi::Bind()
                                  .Arg<ffi::BufferR0<ffi::PRED>>()
                                  .Attr<std::string_view>("error_msg")
                                  .RemainingRets());

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    KerasScanHostHandler, RunOnHost,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Attrs<XLA_FFI_Attrs>().RemainingArgs().RemainingRets());

}  // namespace keras_scan
