// One block's tile of a wide cell's product: 128 bytes of one gate's columns, for up to 256 rows.
//
// A warp has a *group* of 32 rows, with its sums in registers. If the tile has fewer groups than
// the block has warps, each group's warps split the sum between them, and their parts are added in
// order. So all warps work for any number of rows, and the block reads each of its weights once.

#ifndef CC_KERNELS_CELL_CUDA_PRODUCT_CUH_
#define CC_KERNELS_CELL_CUDA_PRODUCT_CUH_

#include <cstdint>

#include "cc/cuda/warp_scan.cuh"
#include "cc/kernels/cell/cuda_weights.cuh"

namespace keras_scan::cell {

inline constexpr int kGroupRows = 32;

// Its arrays are aligned, and padded: to whole groups of rows, and with zeros to whole tiles.
template <class T>
struct ProductTile {
  const T* sources;  // [rows, depth]
  const T* weights;  // [depth, the tile's columns]. Nothing writes these while the kernel runs.
  T* products;       // [rows, the tile's columns]
  int row_stride, depth;
  int rows;
  int groups;  // That there is room for: a power of 2.
};

template <class T>
class BlockProduct {
  using Pack = cell::Pack<T>;
  static constexpr int kLanes = Pack::kLanes;
  // What a warp multiplies in one round.
  static constexpr int kPacksDeep = 4, kDepth = kPacksDeep * kLanes;
  // A thread sums one pack of columns, in every fourth row of its group.
  static constexpr int kRowLanes = cuda::kWarpSize / kPacksAcross;
  static constexpr int kOwnRows = kGroupRows / kRowLanes;
  // The most packs that a thread fetches for a round.
  static constexpr int kSourcePacks = kGroupRows * kPacksDeep / cuda::kWarpSize;
  static constexpr int kWeightPacks = cuda::kWarps * kDepth * kPacksAcross / cuda::kThreads;

 public:
  union Shared {
    struct {
      uint4 sources[cuda::kWarps][kGroupRows * kPacksDeep];
      uint4 weights[cuda::kWarps * kDepth * kPacksAcross];
    } round;
    Pack parts[cuda::kWarps][kGroupRows][kPacksAcross];
  };

  KS_IN_KERNEL BlockProduct(const ProductTile<T>& tile, Shared& shared)
      : tile_(tile),
        shared_(shared),
        round_depth_(cuda::kWarps / tile.groups * kDepth),
        first_k_(cuda::Warp() / tile.groups * kDepth),
        first_row_(cuda::Warp() % tile.groups * kGroupRows),
        // Shared memory serves two lanes at once if they are 1 or 2 apart, and read the same pack.
        row_lane_(cuda::Lane() % 2 + cuda::Lane() / 16 * 2),
        column_lane_(cuda::Lane() / 2 % kPacksAcross),
        next_sources_(tile.sources + first_k_ + cuda::Lane() % kPacksDeep * kLanes +
                      int64_t{first_row_ + cuda::Lane() / kPacksDeep} * tile.row_stride),
        next_weights_(reinterpret_cast<const uint4*>(tile.weights) + threadIdx.x) {}

  // Every thread of the block calls this. Each round's loads are under way during the one before.
  KS_IN_KERNEL void Run() {
    Fetch(tile_.depth);
    KS_NO_UNROLL for (int left = tile_.depth; left > 0; left -= round_depth_) {
      Share();
      __syncthreads();
      Fetch(left - round_depth_);
      if (HasWork(left)) Multiply();
      __syncthreads();
    }
    AddParts();
  }

 private:
  // For the warp, in the round that starts with so much of the depth left.
  KS_IN_KERNEL bool HasWork(int left) const { return first_row_ < tile_.rows && first_k_ < left; }

  // Whether the thread's i-th pack of weights lies within that depth.
  KS_IN_KERNEL static bool IsWithin(int i, int depth) {
    return static_cast<int>(threadIdx.x) < depth * kPacksAcross - i * cuda::kThreads;
  }

  KS_IN_KERNEL void Fetch(int left) {
    KS_UNROLL for (int i = 0; i < kWeightPacks; ++i) {
      if (!IsWithin(i, left < round_depth_ ? left : round_depth_)) continue;
      weights_[i] = __ldg(next_weights_ + i * cuda::kThreads);
    }
    const int stride = kGroupRows / kSourcePacks * tile_.row_stride;
    KS_UNROLL for (int i = 0; i < kSourcePacks; ++i) {
      if (HasWork(left)) sources_[i] = *reinterpret_cast<const uint4*>(next_sources_ + i * stride);
    }
    next_weights_ += round_depth_ * kPacksAcross;
    next_sources_ += round_depth_;
  }

  KS_IN_KERNEL void Share() const {
    KS_UNROLL for (int i = 0; i < kWeightPacks; ++i) {
      if (!IsWithin(i, round_depth_)) continue;
      shared_.round.weights[i * cuda::kThreads + threadIdx.x] = weights_[i];
    }
    KS_UNROLL for (int i = 0; i < kSourcePacks; ++i) {
      shared_.round.sources[cuda::Warp()][i * cuda::kWarpSize + cuda::Lane()] = sources_[i];
    }
  }

  KS_IN_KERNEL void Multiply() {
    const Pack* const all_sources =
        reinterpret_cast<const Pack*>(shared_.round.sources[cuda::Warp()]) + row_lane_ * kPacksDeep;
    const Pack* const all_weights = reinterpret_cast<const Pack*>(shared_.round.weights) +
                                    first_k_ * kPacksAcross + column_lane_;
    KS_UNROLL for (int pack = 0; pack < kPacksDeep; ++pack) {
      Pack weights[kLanes];
      KS_UNROLL for (int k = 0; k < kLanes; ++k) {
        weights[k] = all_weights[(pack * kLanes + k) * kPacksAcross];
      }
      KS_UNROLL for (int row = 0; row < kOwnRows; ++row) {
        const Pack sources = all_sources[row * kRowLanes * kPacksDeep + pack];
        KS_UNROLL for (int k = 0; k < kLanes; ++k) sums_[row].AddScaled(sources.at[k], weights[k]);
      }
    }
  }

  KS_IN_KERNEL void AddParts() const {
    KS_UNROLL for (int row = 0; row < kOwnRows; ++row) {
      shared_.parts[cuda::Warp()][row * kRowLanes + row_lane_][column_lane_] = sums_[row];
    }
    __syncthreads();
    const int row_in_group = threadIdx.x / kPacksAcross, pack = threadIdx.x % kPacksAcross;
    KS_NO_UNROLL for (int row = row_in_group; row < tile_.rows; row += kGroupRows) {
      Pack total = {};
      for (int warp = row / kGroupRows; warp < cuda::kWarps; warp += tile_.groups) {
        total.AddScaled(1, shared_.parts[warp][row_in_group][pack]);
      }
      reinterpret_cast<Pack*>(tile_.products + int64_t{row} * tile_.row_stride)[pack] = total;
    }
  }

  const ProductTile<T>& tile_;
  Shared& shared_;
  const int round_depth_;
  const int first_k_, first_row_;  // The warp's, in a round and in the tile.
  const int row_lane_, column_lane_;
  const T* next_sources_;
  const uint4* next_weights_;
  uint4 sources_[kSourcePacks] = {}, weights_[kWeightPacks] = {};
  Pack sums_[kOwnRows] = {};
};

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_CUDA_PRODUCT_CUH_
