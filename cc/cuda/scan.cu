// Compiled once for each element type, which KS_ELEMENT names.

#include "cc/core/recipes.h"
#include "cc/cuda/launchers.cuh"
#include "cc/cuda/marks.cuh"
#include "cc/cuda/plan.h"
#include "cc/cuda/traversal.cuh"

namespace keras_scan::cuda {

template <class T>
void LaunchScan(const ScanCall& call, char* workspace, Stream& stream) {
  const Tiling tiling(call);
  if (tiling.step_tiles > int64_t{1} << (kRadixBits * kLevels)) {
    return stream.Fail("the tensor has too many steps");
  }
  const WorkspaceLayout layout(call, tiling);
  const Marks marks{reinterpret_cast<uint32_t*>(workspace + layout.marks)};
  auto* flags = reinterpret_cast<uint32_t*>(workspace + layout.flags);
  const Links links{flags, flags + 1, workspace + layout.totals};

  stream.Clear(marks.words, layout.totals - layout.marks);  // The flags too.
  MarkBorders(call.view, call.borders, marks, stream);
  bool flags_are_clear = true;
  auto run = [&](auto pass, const Route& route) {
    using Pass = decltype(pass);
    if (Pass::Combiner::kFields != call.summary_fields()) return stream.Fail("a pass has no plan");
    if (!flags_are_clear) stream.Clear(flags, layout.totals - layout.flags);
    flags_are_clear = false;
    const auto kernel = call.view.inner == 1 ? ScanTiles<Pass, true> : ScanTiles<Pass, false>;
    stream.Launch(kernel, tiling.tiles(), pass, route, tiling, marks, links);
  };
  ForEachPass<T>(call, workspace, run);
}

template void LaunchScan<KS_ELEMENT>(const ScanCall&, char*, Stream&);

}  // namespace keras_scan::cuda
