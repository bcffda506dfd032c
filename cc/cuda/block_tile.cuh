// Where a block's tile lies in the tensor, and where a thread sits in the tile.

#ifndef CC_CUDA_BLOCK_TILE_CUH_
#define CC_CUDA_BLOCK_TILE_CUH_

#include <cuda_runtime.h>

#include <cstdint>

#include "cc/core/route.h"
#include "cc/cuda/device_plan.h"

namespace keras_scan::cuda {

// Steps are counted in the order walked, so a reversed scan's step 0 is the last in memory.
struct Tile {
  uint32_t index_along, index_across;
  int64_t first_step, first_channel;
  int64_t offset;           // Of that step and channel, in elements.
  int64_t position_before;  // In its line, of the step before the first.
  int steps, channels;      // Fewer than the tiling's at the tensor's edges.

  Tile() = default;
  __device__ Tile(const Route& route, const Tiling& tiling, uint32_t number) {
    const View& view = route.view;
    index_along = number / static_cast<uint32_t>(tiling.tiles_across);
    index_across = number % static_cast<uint32_t>(tiling.tiles_across);
    first_step = int64_t{index_along} * tiling.steps;
    first_channel = int64_t{index_across} * tiling.channels;
    offset = route.StepInMemory(first_step) * view.inner + first_channel;
    position_before = static_cast<uint64_t>(first_step + view.length - 1) % view.length;
    steps = index_along + 1 < tiling.tiles_along ? tiling.steps : view.steps() - first_step;
    channels =
        index_across + 1 < tiling.tiles_across ? tiling.channels : view.inner - first_channel;
  }
};

// A thread scans one run of consecutive steps of one channel.
struct Seat {
  int run, channel;

  __device__ explicit Seat(const Tiling& tiling)
      : run(threadIdx.x / tiling.channels), channel(threadIdx.x % tiling.channels) {}
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_BLOCK_TILE_CUH_
