// Compiled once for each element type, which KS_ELEMENT names.

#include <optional>

#include "cc/core/recipes.h"
#include "cc/cuda/device_marks.cuh"
#include "cc/cuda/device_plan.h"
#include "cc/cuda/device_scan.cuh"
#include "cc/cuda/launchers.cuh"

namespace keras_scan::cuda {

template <class T>
void LaunchScan(const ScanCall& call, char* workspace, Stream& stream) {
  const WorkspaceLayout layout(call);
  std::optional<Marks> marks;
  auto run = [&](auto pass, const Route& route) {
    using Pass = decltype(pass);
    const Tiling tiling(call.view, sizeof(T), Staging<Pass>::kRunSteps);
    const size_t end = layout.links + tiling.link_bytes(call);
    if (Pass::Combiner::kFields != call.summary_fields() || end > layout.end) {
      return stream.Fail("a pass has no plan");
    }
    // The first pass clears the marks with its links, and later ones keep them.
    const size_t start = marks ? layout.links : layout.marks;
    stream.Clear(workspace + start, end - start);
    if (!marks) {
      auto* words = reinterpret_cast<uint32_t*>(workspace + layout.marks);
      marks.emplace(call.view, call.borders, words, stream);
    }
    const Links links = tiling.is_linked ? Links(workspace + layout.links) : Links();
    stream.Launch(ScanTiles<Pass>, tiling.tiles(), pass, route, tiling, *marks, links);
  };
  ForEachPass<T>(call, workspace, run);
}

template void LaunchScan<KS_ELEMENT>(const ScanCall&, char*, Stream&);

}  // namespace keras_scan::cuda
