#include "cc/cpu/cpu.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "cc/cpu/channel_map.h"
#include "cc/cpu/device_scheduler.h"
#include "cc/cpu/target.h"
#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {
namespace {

template <class Index>
Error CheckRowSplits(const Index* splits, int64_t rows, int64_t length) {
  int64_t fault = std::is_sorted_until(splits, splits + rows + 1) - splits;
  if (fault > rows && splits[rows] != length) fault = rows;
  if (splits[0] != 0) fault = 0;
  if (fault > rows) return {};
  return "row_splits must start at 0, never decrease, and end at the number of steps, " +
         std::to_string(length) + ". Received: row_splits[" + std::to_string(fault) +
         "]=" + std::to_string(splits[fault]);
}

Error CheckBorders(const Borders& borders, const View& view) {
  if (borders.source != Borders::kRowSplits) return {};
  const void* splits = borders.values.data;
  const int64_t length = borders.LiveLength(view);
  return borders.values.is_64_bit
             ? CheckRowSplits(static_cast<const int64_t*>(splits), borders.rows(), length)
             : CheckRowSplits(static_cast<const int32_t*>(splits), borders.rows(), length);
}

Error CheckIndices(const SelectCall& call) {
  for (int64_t k = 0; k < call.indices.size; ++k) {
    if (call.Channel(k) >= 0) continue;
    const std::string channels = std::to_string(call.view.length);
    return "indices must be in [-" + channels + ", " + channels + "). Received: indices[" +
           std::to_string(k) + "]=" + std::to_string(call.indices[k]);
  }
  return {};
}

size_t BytesFor(const ScanCall& call) {
  return call.view.size() == 0 ? 0 : call.scratch_bytes() + Scheduler(call).workspace_bytes();
}

size_t BytesFor(const SelectCall& call) {
  return call.result_size() == 0 ? 0 : ChannelMap::WorkspaceBytes(call);
}

Error RunCall(const ScanCall& call, void* workspace, const Threads& threads) {
  if (Error error = CheckBorders(call.borders, call.view)) return error;
  if (call.d_initial) std::memset(call.d_initial, 0, call.initial_bytes());  // For empty rows.
  if (call.view.size() > 0) TargetFor(call.view.size()).scan(call, workspace, threads);
  return {};
}

Error RunCall(const SelectCall& call, void* workspace, const Threads& threads) {
  if (Error error = CheckIndices(call)) return error;
  if (call.result_size() == 0) return {};
  const ChannelMap map(call, workspace);
  const int64_t channels = call.result_channels(), slices = call.view.outer * channels;
  int64_t task_slices = CeilDiv(kTaskElements, call.view.inner);
  if (task_slices > channels) task_slices = RoundUp(task_slices, channels);
  const auto select = TargetFor(call.result_size()).select;
  ParallelFor(threads, CeilDiv(slices, task_slices), [&](int64_t task) {
    select(call, map, task * task_slices, std::min(slices, (task + 1) * task_slices));
  });
  return {};
}

}  // namespace

size_t WorkspaceBytes(const Call& call) {
  return std::visit([](const auto& typed) { return BytesFor(typed); }, call);
}

Error Run(const Call& call, void* workspace, const Threads& threads) {
  return std::visit([&](const auto& typed) { return RunCall(typed, workspace, threads); }, call);
}

}  // namespace keras_scan::cpu
