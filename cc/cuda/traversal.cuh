// The GPU's traversal: a block scans one tile with any pass of cc/core/passes.h.
//
// Each warp takes a run of the tile's steps, in rounds of one pack a thread, so that every load is
// coalesced. Packs, rounds and warps join in the element's own precision, over short trees. Tiles
// join in the combiner's accumulator type.

#ifndef CC_CUDA_TRAVERSAL_CUH_
#define CC_CUDA_TRAVERSAL_CUH_

#include "cc/core/passes.h"
#include "cc/core/prefetch.h"
#include "cc/cuda/look_back.cuh"
#include "cc/cuda/site.cuh"
#include "cc/cuda/warp_scan.cuh"

namespace keras_scan::cuda {

template <class Pass, bool kAlongLength>
class TileScan {
  using C = typename Pass::Combiner;
  using Element = typename Pass::Element;
  using Scalar = Widened<Element>;
  static constexpr int kLanes = kPackBytes / sizeof(Element);
  static constexpr int kRounds = PacksPerThread(sizeof(Element), C::kFields);
  static constexpr int kChannels = kAlongLength ? 1 : kLanes;  // Of a thread.

  using At = Site<Pack<Scalar, kLanes>, kAlongLength>;
  using PackSummary = Summary<Pack<Scalar, kLanes>, C::kFields>;
  using ThreadSummary = Summary<Pack<Scalar, kChannels>, C::kFields>;
  using CarryScalar = Accumulator<C, Element>;
  using Carry = Summary<Pack<CarryScalar, 1>, C::kFields>;
  using Linker = LookBack<C, Carry, kAlongLength ? 1 : kMaxLinkedPacks * kLanes>;

 public:
  struct Shared {
    // Each warp's total, and then its carry.
    Summary<Pack<Scalar, 1>, C::kFields> warps[kWarps][kAlongLength ? 1 : kWarpSize * kLanes];
    bool warp_restarts[kWarps];
    bool needs_carry;
    uint32_t ticket;
    typename Linker::Shared look_back;
  };

  __device__ TileScan(Shared& shared, const Route& route, const Tiling& tiling, Marks marks)
      : shared_(shared),
        route_(route),
        tiling_(tiling),
        marks_(marks),
        across_(kAlongLength ? 1 : tiling.packs_across),
        rows_(across_),
        step_tile_(shared.ticket / static_cast<uint32_t>(tiling.channel_tiles)),
        channel_tile_(shared.ticket % static_cast<uint32_t>(tiling.channel_tiles)) {}

  __device__ __forceinline__ void Run(const Pass& pass, const Links& links) {
    KS_UNROLL for (int round = 0; round < kRounds; ++round) Request(pass, round);
    KS_UNROLL for (int round = 0; round < kRounds; ++round) Load(pass, round);
    ScanRounds();
    __syncthreads();
    TurnWarpTotalsIntoCarries(links);
    __syncthreads();
    ThreadSummary carry;
    KS_UNROLL for (int i = 0; i < kChannels; ++i) SetLane(carry, i, WarpSlot(i));
    KS_UNROLL for (int round = 0; round < kRounds; ++round) {
      Store(pass, round, carry);
      if (round + 1 < kRounds) carry = After(carry, rows_.Total(scanned_[round], restarts_[round]));
    }
  }

 private:
  __device__ static int warp() { return threadIdx.x / kWarpSize; }

  __device__ auto& WarpSlot(int lane) const {
    return shared_.warps[warp()][rows_.column() * kChannels + lane];
  }

  template <class S>
  __device__ __forceinline__ static S After(S carry, Stretch<S> stretch) {
    return Then<C>(Stretch<S>{carry, false}, stretch).summary;
  }

  __device__ __forceinline__ Cell CellOf(int round) const {
    constexpr int kSteps = kAlongLength ? kLanes : 1;  // Of a pack.
    const int pack = (warp() * kRounds + round) * kWarpSize + threadIdx.x % kWarpSize;
    const int row = pack >> (31 - __clz(across_));
    const int64_t walked = int64_t{step_tile_} * tiling_.steps + row * kSteps;
    // Reversed packs start from a padded end, so that they stay aligned.
    const int64_t padded = (route_.view.steps() + kSteps - 1) / kSteps * kSteps;
    const int64_t step = route_.reverse ? padded - kSteps - walked : walked;
    const int64_t channel = int64_t{channel_tile_} * tiling_.channels + rows_.column() * kChannels;
    return {step, channel};
  }

  __device__ __forceinline__ At SiteOf(int round) const {
    At at(route_, marks_, CellOf(round));
    if constexpr (Pass::kHasState) at.FindStates(route_, CellOf(round));
    return at;
  }

  // Loads wait for their marks and branch on them, so all of a tile's memory is requested first.
  __device__ __forceinline__ void Request(const Pass& pass, int round) const {
    const Cell cell = CellOf(round);
    if (!cell.IsStepOf(route_.view) || cell.channel >= route_.view.inner) return;
    Prefetch<typename At::V, LaneMask>(pass, cell.OffsetIn(route_.view));
  }

  // A site's restarts, with its lanes in the order walked.
  __device__ LaneMask WalkedRestarts(const At& at) const {
    return {route_.reverse ? __brev(at.restarts.bits) >> (32 - kLanes) : at.restarts.bits};
  }

  __device__ __forceinline__ void Load(const Pass& pass, int round) {
    const At at = SiteOf(round);
    const PackSummary loaded = pass.Load(at);
    const LaneMask restarts = WalkedRestarts(at);
    if (round == 0 && threadIdx.x == 0) shared_.needs_carry = !restarts[0];
    restarts_[round] = Any(restarts);
    if constexpr (kAlongLength) {
      PackSummary& pack = packs_[round] = ReverseIf(route_.reverse, loaded);
      KS_UNROLL for (int i = 1; i < kLanes; ++i) {
        SetLane(pack, i, After(Lane<Scalar>(pack, i - 1), {Lane<Scalar>(pack, i), restarts[i]}));
      }
      scanned_[round] = Lane<Scalar>(pack, kLanes - 1);
    } else {
      scanned_[round] = loaded;
    }
  }

  // Scans each round across the warp, and leaves the warp's total in shared memory.
  __device__ __forceinline__ void ScanRounds() {
    Stretch<ThreadSummary> total;
    KS_UNROLL for (int round = 0; round < kRounds; ++round) {
      restarts_[round] = rows_.Restarts(restarts_[round]);
      scanned_[round] = rows_.template Scan<C>(scanned_[round], restarts_[round]);
      const auto stretch = rows_.Total(scanned_[round], restarts_[round]);
      total = round == 0 ? stretch : Then<C>(total, stretch);
    }
    if (!rows_.is_first_row()) return;
    KS_UNROLL for (int i = 0; i < kChannels; ++i) WarpSlot(i) = Lane<Scalar>(total.summary, i);
    if (rows_.column() == 0) shared_.warp_restarts[warp()] = total.restarts;
  }

  // Thread c works for channel c of the tile.
  __device__ __forceinline__ void TurnWarpTotalsIntoCarries(const Links& links) {
    const bool has_channel = static_cast<int>(threadIdx.x) < tiling_.channels;
    const auto total_of = [&](int w) {
      return Stretch<Carry>{Lane<CarryScalar>(shared_.warps[w][threadIdx.x], 0),
                            shared_.warp_restarts[w]};
    };
    Carry carry = C::template Identity<Pack<CarryScalar, 1>>();
    if (tiling_.step_tiles > 1) {
      Stretch<Carry> tile{carry, false};
      KS_NO_UNROLL for (int w = 0; w < kWarps; ++w) {
        if (has_channel) tile = w == 0 ? total_of(w) : Then<C>(tile, total_of(w));
        tile.restarts |= shared_.warp_restarts[w];
      }
      const Linker linker(shared_.look_back, links, tiling_, step_tile_, channel_tile_);
      carry = linker.Exchange(tile, shared_.needs_carry);
    }
    KS_NO_UNROLL for (int w = 0; has_channel && w < kWarps; ++w) {
      const Stretch<Carry> total = total_of(w);
      shared_.warps[w][threadIdx.x] = Lane<Scalar>(carry, 0);
      carry = After(carry, total);
    }
  }

  // `carry` summarises all that precedes the round.
  __device__ __forceinline__ void Store(const Pass& pass, int round, ThreadSummary carry) {
    const At at = SiteOf(round);
    PackSummary running;
    if constexpr (kAlongLength) {
      const auto earlier_threads = rows_.Exclusive(scanned_[round], restarts_[round]);
      if (!rows_.is_first_row()) carry = After(carry, earlier_threads);
      const uint32_t restarts = WalkedRestarts(at).bits;
      KS_UNROLL for (int i = 0; i < kLanes; ++i) {
        const bool has_restarted = restarts & ((2u << i) - 1);
        SetLane(running, i, After(carry, {Lane<Scalar>(packs_[round], i), has_restarted}));
      }
      running = ReverseIf(route_.reverse, running);
    } else {
      running = After(carry, rows_.Inclusive(scanned_[round], restarts_[round]));
    }
    pass.Store(at, running);
    if (Any(at.skipped)) pass.Fill(at.SkippedLanes());
  }

  Shared& shared_;
  const Route& route_;
  const Tiling& tiling_;
  const Marks marks_;
  const int across_;
  const WarpRows rows_;
  const uint32_t step_tile_, channel_tile_;

  PackSummary packs_[kRounds];  // Scanned within the pack, if its lanes are steps.
  ThreadSummary scanned_[kRounds];
  uint32_t restarts_[kRounds];  // Of this thread, and then of the warp's rows.
};

template <class Pass, bool kAlongLength>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    ScanTiles(const Pass pass, const Route route, const Tiling tiling, const Marks marks,
              const Links links) {
  __shared__ typename TileScan<Pass, kAlongLength>::Shared shared;
  if (threadIdx.x == 0) shared.ticket = atomicAdd(links.next_ticket, 1u);
  __syncthreads();
  TileScan<Pass, kAlongLength>(shared, route, tiling, marks).Run(pass, links);
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_TRAVERSAL_CUH_
