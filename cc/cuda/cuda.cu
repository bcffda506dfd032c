#include "cc/cuda/cuda.h"
#include "cc/cuda/device_plan.h"
#include "cc/cuda/launchers.cuh"

namespace keras_scan::cuda {

size_t WorkspaceBytes(const Call& call) {
  if (const auto* scan = std::get_if<ScanCall>(&call)) {
    return scan->view.size() == 0 ? 0 : WorkspaceLayout(*scan).end;
  }
  const auto& selection = std::get<SelectCall>(call);
  return selection.result_size() == 0 ? 0 : SelectionWorkspaceBytes(selection);
}

Error Launch(const Call& call, void* workspace, void* cuda_stream) {
  Stream stream(cuda_stream);
  if (const auto* scan = std::get_if<ScanCall>(&call)) {
    if (scan->d_initial) stream.Clear(scan->d_initial, scan->initial_bytes());  // For empty rows.
    if (scan->view.size() > 0) {
      VisitType(scan->type, [&](auto zero) {
        LaunchScan<decltype(zero)>(*scan, static_cast<char*>(workspace), stream);
      });
    }
  } else if (const auto& selection = std::get<SelectCall>(call); selection.result_size() > 0) {
    LaunchSelection(selection, workspace, stream);
  }
  return stream.error();
}

}  // namespace keras_scan::cuda
