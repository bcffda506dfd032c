// Enqueues the GPU's traversal.

#ifndef CC_CUDA_DEVICE_LAUNCH_CUH_
#define CC_CUDA_DEVICE_LAUNCH_CUH_

#include <optional>
#include <type_traits>

#include "cc/cuda/device_head_flags.cuh"
#include "cc/cuda/device_plan.h"
#include "cc/cuda/device_scan.cuh"

namespace keras_scan::cuda {

// Launches the passes of a job that is not empty, one after the other.
class PassLauncher {
 public:
  PassLauncher(const Job& job, void* workspace, Stream& stream)
      : job_(job), offsets_(job), workspace_(static_cast<char*>(workspace)), stream_(stream) {}

  void* scratch_array(int index) const { return workspace_ + index * job_.scratch_array_bytes(); }

  template <class Pass>
  void operator()(const Pass& pass, const Route& route) {
    using Tiles = Staging<Pass>;
    const bool has_room =
        stream_.Attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) >= kRoomForLargeTiles;
    const Tiling tiling(job_.view, job_.widths.element_bytes,
                        has_room ? Tiles::kLongRun : Tiles::kShortRun);
    const size_t end = offsets_.states + tiling.state_bytes(job_);
    if (Tiles::kWidths.aggregate_parts != job_.widths.aggregate_parts || end > offsets_.end) {
      return stream_.Fail("a pass has no plan");
    }
    // The first pass clears the head flags with its tile states, and later ones keep them.
    const size_t start = heads_ ? offsets_.states : offsets_.heads;
    stream_.Clear(workspace_ + start, end - start);
    if (!heads_) {
      auto* words = reinterpret_cast<uint32_t*>(workspace_ + offsets_.heads);
      heads_.emplace(job_.view, job_.boundaries, words, stream_);
    }
    const TileStates states =
        tiling.looks_back ? TileStates(workspace_ + offsets_.states) : TileStates();
    const auto kernel = has_room ? KernelFor<Pass, Tiles::kLongRun>(route)
                                 : KernelFor<Pass, Tiles::kShortRun>(route);
    const BlockSize size{kThreads, Tiles::SharedBytes(tiling.run_steps), sizeof(ScanShared<Pass>)};
    stream_.LaunchBlocksOf(size, kernel, tiling.tiles(), pass, route, tiling, *heads_, states,
                           job_.broadcast);
  }

 private:
  template <class Pass, int kRunSteps>
  static auto KernelFor(const Route& route) {
    using C = typename Pass::Combiner;
    // Each kernel takes time to compile, and the others' arithmetic outweighs their offsets.
    if constexpr (std::is_same_v<typename Pass::Element, float> && !C::kIsStaged &&
                  !C::kHoldsPositions) {
      if (IsPlain(route)) {
        return route.reverse ? ScanPlainTiles<Pass, true, kRunSteps>
                             : ScanPlainTiles<Pass, false, kRunSteps>;
      }
    }
    return ScanTiles<Pass>;
  }

  const Job& job_;
  const WorkspaceOffsets offsets_;
  char* workspace_;
  Stream& stream_;
  std::optional<HeadFlags> heads_;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_LAUNCH_CUH_
