#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "cc/cpu/threads.h"
#include "cc/kernels/devices.h"
#include "cc/xla/handler.h"

namespace keras_scan {
namespace {

namespace ffi = xla::ffi;

// No Future is needed: cpu::Run works on this thread too, and never waits for a queued task.
ffi::Error RunOnHost(ffi::ThreadPool pool, ffi::Dictionary attributes, ffi::RemainingArgs arguments,
                     ffi::RemainingRets returns) {
  const cpu::Threads threads{std::max<int>(pool.num_threads(), 1),
                             [&pool](auto task) { pool.Schedule(std::move(task)); }};
  const auto run = [&](const Call& call, void* workspace) {
    const Error error = cpu::Run(call, workspace, threads);
    return error ? ffi::Error::InvalidArgument(*error) : ffi::Error::Success();
  };
  return Handle(attributes, arguments, returns, cpu::WorkspaceBytes, run);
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
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Attrs().RemainingArgs().RemainingRets());

}  // namespace keras_scan
