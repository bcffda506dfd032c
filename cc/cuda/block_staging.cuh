// Keeps a tile of each of a pass's arrays in shared memory, and points the pass at those.
//
// A buffer holds the tile's steps in memory order, and one more if the pass reads a neighbour. It
// starts as far from a 128-bit boundary as the tile does, so that any tile can be read in packs.

#ifndef CC_CUDA_BLOCK_STAGING_CUH_
#define CC_CUDA_BLOCK_STAGING_CUH_

#include <type_traits>

#include "cc/core/pass.h"
#include "cc/cuda/block_copy.cuh"

namespace keras_scan::cuda {

// clang-format off
template <class T> KS_INLINE T* Start(T* array) { return array; }
template <class T> KS_INLINE const T* Start(Broadcasted<T> array) { return array.data; }
template <class T> KS_INLINE bool IsSmaller(T*) { return false; }
template <class T> KS_INLINE bool IsSmaller(Broadcasted<T> array) { return array.broadcast; }
// clang-format on

template <class Pass, class Array>
struct StagedArray;

template <class Pass, auto kInput, auto kOutput, Reach kReach>
struct StagedArray<Pass, Replaces<kInput, kOutput, kReach>> {
  static constexpr bool kIsRead = !std::is_null_pointer_v<decltype(kInput)>;
  static constexpr bool kIsWritten = !std::is_null_pointer_v<decltype(kOutput)>;

  // The array that places the buffer.
  KS_INLINE static auto* Leading(const Pass& pass) {
    if constexpr (kIsRead) {
      return Start(pass.*kInput);
    } else {
      return pass.*kOutput;
    }
  }
  using T = std::decay_t<decltype(*Leading(Pass{}))>;

  template <int kRunSteps>
  struct alignas(kPackBytes) Buffer {
    T elements[kThreads * (kRunSteps + (kReach != kHere)) + kPackBytes / sizeof(T)];
  };

  template <int kRunSteps>
  __device__ __forceinline__ static void Read(const Pass& pass, Pass& staged,
                                              Buffer<kRunSteps>& buffer, const Route& route,
                                              const Tiling& tiling, const Tile& tile,
                                              const Broadcast& broadcast) {
    const int steps_below =
        route.reverse ? tiling.runs * kRunSteps - 1 + (kReach == kAfter) : kReach == kBefore;
    const int place = steps_below * tiling.channels;
    T* shared = buffer.elements + place + Misalignment(Leading(pass), tile.offset - place);

    if constexpr (kIsRead) {
      // No pass reads before the tensor's first step, nor at it if that one is skipped.
      const int begin = tile.index_along == 0 ? route.skips_first : -(kReach == kBefore);
      const int end = tile.steps + (kReach == kAfter && tile.index_along + 1 < tiling.tiles_along);
      const TileCopy copy(route, tiling, tile);
      if (IsSmaller(pass.*kInput)) {
        copy.Expand(Leading(pass), broadcast, shared, begin, end);
      } else if (Leading(pass)) {
        copy(Leading(pass) + tile.offset, shared, begin, end);
      }
      staged.*kInput = {shared};
    }
    if constexpr (kIsWritten) staged.*kOutput = shared + kReach * tiling.stride(route);
  }

  __device__ __forceinline__ static void Write(const Pass& pass, const Pass& staged,
                                               const Route& route, const Tiling& tiling,
                                               const Tile& tile) {
    if constexpr (kIsWritten) {
      if (!(pass.*kOutput)) return;
      TileCopy(route, tiling, tile)(pass.*kOutput + tile.offset, staged.*kOutput, 0, tile.steps);
    }
  }
};

template <class Pass, class = typename Pass::Arrays>
struct Staging;

template <class Pass, class... Arrays>
struct Staging<Pass, ArrayList<Arrays...>> {
  static constexpr Widths kWidths = Widths::Of<typename Pass::Combiner, typename Pass::Element>();
  static constexpr int kRunSteps =
      RunSteps((sizeof(typename StagedArray<Pass, Arrays>::T) + ...), kWidths);
  static_assert(kRunSteps >= ShortestRun(kWidths),
                "The workspace is too small for this pass's tiles.");

  static constexpr int kBytesRead =  // For each step.
      ((StagedArray<Pass, Arrays>::kIsRead * sizeof(typename StagedArray<Pass, Arrays>::T)) + ...);

  struct Shared : StagedArray<Pass, Arrays>::template Buffer<kRunSteps>... {};

  // Starts reading the tile. Returns the pass with each array at the tile's first step, on chip.
  __device__ __forceinline__ static Pass Read(const Pass& pass, Shared& shared, const Route& route,
                                              const Tiling& tiling, const Tile& tile,
                                              const Broadcast& broadcast) {
    Pass staged = pass;
    (StagedArray<Pass, Arrays>::template Read<kRunSteps>(pass, staged, shared, route, tiling, tile,
                                                         broadcast),
     ...);
    return staged;
  }

  __device__ __forceinline__ static void Write(const Pass& pass, const Pass& staged,
                                               const Route& route, const Tiling& tiling,
                                               const Tile& tile) {
    (StagedArray<Pass, Arrays>::Write(pass, staged, route, tiling, tile), ...);
  }
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_BLOCK_STAGING_CUH_
