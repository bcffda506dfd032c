// Keeps a tile of each of a pass's arrays in shared memory, and points the pass at those.
//
// A buffer holds the tile's steps in memory order, and one more if the pass reads a neighbour. It
// starts as far from a 128-bit boundary as the tile does, so that any tile can be read in packs.

#ifndef CC_CUDA_BLOCK_STAGING_CUH_
#define CC_CUDA_BLOCK_STAGING_CUH_

#include <type_traits>

#include "cc/core/pass.h"
#include "cc/cuda/block_copy.cuh"
#include "cc/cuda/stream.cuh"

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

  KS_INLINE static constexpr int BufferBytes(int run_steps) {
    return kThreads * (run_steps + (kReach != kHere)) * sizeof(T) + kPackBytes;
  }

  // Takes its buffer from the start of `room`.
  __device__ __forceinline__ static void Read(const Pass& pass, Pass& staged, char*& room,
                                              const Route& route, const Tiling& tiling,
                                              const Tile& tile, const Broadcast& broadcast) {
    const int steps_below =
        route.reverse ? tiling.runs * tiling.run_steps - 1 + (kReach == kAfter) : kReach == kBefore;
    const int place = steps_below * tiling.channels;
    T* shared =
        reinterpret_cast<T*>(room) + place + Misalignment(Leading(pass), tile.offset - place);
    room += BufferBytes(tiling.run_steps);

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

  __device__ __forceinline__ static void Expect(const Pass& pass, const Route& route,
                                                const Tiling& tiling, const Tile& tile) {
    if constexpr (kIsRead) {
      if (IsSmaller(pass.*kInput) || !Leading(pass)) return;
      TileCopy(route, tiling, tile).Expect(Leading(pass) + tile.offset);
    }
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
  static constexpr int kBytesKept = (sizeof(typename StagedArray<Pass, Arrays>::T) + ...);
  static constexpr int kLongRun = LongRun(kBytesKept, kWidths);
  static constexpr int kShortRun = ShortRun(kBytesKept, kWidths);
  static_assert(kShortRun >= ShortestRun(kWidths),
                "The workspace is too small for this pass's tiles.");

  static constexpr int kBytesRead =  // For each step.
      ((StagedArray<Pass, Arrays>::kIsRead * sizeof(typename StagedArray<Pass, Arrays>::T)) + ...);

  // What a launch must ask for.
  KS_INLINE static constexpr size_t SharedBytes(int run_steps) {
    return (StagedArray<Pass, Arrays>::BufferBytes(run_steps) + ...);
  }

  // Starts reading the tile. Returns the pass with each array at the tile's first step, on chip.
  __device__ __forceinline__ static Pass Read(const Pass& pass, const Route& route,
                                              const Tiling& tiling, const Tile& tile,
                                              const Broadcast& broadcast) {
    Pass staged = pass;
    char* room = reinterpret_cast<char*>(dynamic_shared);
    (StagedArray<Pass, Arrays>::Read(pass, staged, room, route, tiling, tile, broadcast), ...);
    return staged;
  }

  __device__ __forceinline__ static void Expect(const Pass& pass, const Route& route,
                                                const Tiling& tiling, const Tile& tile) {
    (StagedArray<Pass, Arrays>::Expect(pass, route, tiling, tile), ...);
  }

  __device__ __forceinline__ static void Write(const Pass& pass, const Pass& staged,
                                               const Route& route, const Tiling& tiling,
                                               const Tile& tile) {
    (StagedArray<Pass, Arrays>::Write(pass, staged, route, tiling, tile), ...);
  }
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_BLOCK_STAGING_CUH_
