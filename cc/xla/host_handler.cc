#include <algorithm>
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

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    KerasScanHostHandler, RunOnHost,
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Attrs().RemainingArgs().RemainingRets());

}  // namespace keras_scan
