// The GPU's traversal: a block scans one tile with any pass of cc/core/pass.h.
//
// The tile is read into shared memory, which holds enough tiles to keep the memory busy while some
// wait for their carries. Each thread totals its run there, the totals are scanned across the block
// and across tiles, and each thread walks its run again with its carry. Runs join in the
// combiner's accumulator type.

#ifndef CC_CUDA_DEVICE_SCAN_CUH_
#define CC_CUDA_DEVICE_SCAN_CUH_

#include <algorithm>
#include <type_traits>

#include "cc/cuda/block_scan.cuh"
#include "cc/cuda/block_staging.cuh"
#include "cc/cuda/device_look_back.cuh"
#include "cc/cuda/lane_scan.cuh"

namespace keras_scan::cuda {

// What a block shares besides its tile.
template <class Pass,
          class Predecessors = LookBack<typename Pass::Combiner, typename Pass::Element>>
struct alignas(kPackBytes) ScanShared {
  typename BlockScan<typename Predecessors::Carry>::Shared block_scan;
  typename Predecessors::Shared look_back;
  Tile tile, later_tile;
  bool needs_carry;
};

// kUnroll is for a run without boundaries.
template <int kUnroll, class Pass>
__device__ __forceinline__ void ScanTile(const Pass& pass, const Route& route, const Tiling& tiling,
                                         const HeadFlags& heads, const TileStates& states,
                                         const Broadcast& broadcast) {
  using Element = typename Pass::Element;
  using Combiner = typename Pass::Combiner;
  using Predecessors = LookBack<Combiner, Element>;
  using Carry = typename Predecessors::Carry;
  __shared__ ScanShared<Pass> shared;
  static_assert(sizeof(shared) + Staging<Pass>::SharedBytes(Staging<Pass>::kLongRun) <=
                kMaxSharedBytes);

  if (threadIdx.x == 0) {
    shared.tile =
        Tile(route, tiling, tiling.looks_back ? atomicAdd(states.next_ticket, 1u) : blockIdx.x);
  }
  // Tiles wait for the slowest before them, so it pays to have each in the cache when it starts.
  const uint32_t later = blockIdx.x + kTilesAhead;
  if (threadIdx.x == kWarpSize && later < gridDim.x) shared.later_tile = Tile(route, tiling, later);
  __syncthreads();
  const Tile& tile = shared.tile;
  const Pass staged = Staging<Pass>::Read(pass, route, tiling, tile, broadcast);
  if (later < gridDim.x) Staging<Pass>::Expect(pass, route, tiling, shared.later_tile);
  const Seat seat(tiling);
  const LaneScan<Pass, kUnroll> run(route, tiling, tile, seat, heads);
  if (threadIdx.x == 0) shared.needs_carry = !run.opens_with_restart();
  AwaitTileCopies();

  BlockScan<Carry> block(shared.block_scan, tiling, seat, tiling.runs);
  const Carry own = run.Total(staged);
  block.ScanGroups(own);
  const bool restarts = __syncthreads_or(own.restarts());

  const Carry total = seat.run == 0 ? block.JoinGroups() : Carry::Empty();
  if (tiling.looks_back) {
    Predecessors(shared.look_back, states, tiling, tile, seat)
        .Exchange(total, restarts, shared.needs_carry);
  }
  __syncthreads();

  // Without a carry the tile's first step restarts, which discards whatever stands here.
  const Carry carry = shared.needs_carry ? shared.look_back[seat.channel] : Carry::Empty();
  run.Store(staged, block.Extend(carry));
  __syncthreads();
  Staging<Pass>::Write(pass, staged, route, tiling, tile);
}

// Each of these needs more registers, so one block fewer is resident.
template <class Pass, class Combiner = typename Pass::Combiner, class T = typename Pass::Element>
inline constexpr int kResidentBlocksOf = std::max(
    2, kResidentBlocks - (kIsComplex<T> || Combiner::kIsStaged || Combiner::kHoldsPositions) -
           (std::is_same_v<PartOf<T>, double> && Combiner::kFields > 1));

template <class Pass>
__global__ void __launch_bounds__(kThreads, kResidentBlocksOf<Pass>)
    ScanTiles(const Pass pass, const Route route, const Tiling tiling, const HeadFlags heads,
              const TileStates states, const Broadcast broadcast) {
  ScanTile<kUnrolledSteps>(pass, route, tiling, heads, states, broadcast);
}

// Lines of single elements, with no other boundaries, no skipped steps and no states.
inline bool IsPlain(const Route& route) {
  return route.view.inner == 1 && route.boundaries.source == Boundaries::kLines &&
         !route.boundaries.live_length && !route.skips_first && route.state_end == Route::kNoState;
}

// The same for a plain route. With its constants, a run is straight code with fixed offsets.
// A pass that reads one array has room for one more block. `make sass` reads these parameters.
template <class Pass, bool kReverse, int kRunSteps, int kBytesRead = Staging<Pass>::kBytesRead>
__global__ void __launch_bounds__(kThreads, kResidentBlocks + (kBytesRead == sizeof(float)))
    ScanPlainTiles(const Pass pass, const Route route, Tiling tiling, const HeadFlags heads,
                   const TileStates states, const Broadcast broadcast) {
  tiling.channels = tiling.tiles_across = 1;
  tiling.runs = kThreads;
  tiling.run_steps = kRunSteps;
  const Route plain{{route.view.outer, route.view.length, 1}, Boundaries(), kReverse};
  ScanTile<kRunSteps>(pass, plain, tiling, heads, states, broadcast);
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_SCAN_CUH_
