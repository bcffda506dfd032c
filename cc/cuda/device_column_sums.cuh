// Adds up the partial sums that an earlier kernel left, in the same order on every run.

#ifndef CC_CUDA_DEVICE_COLUMN_SUMS_CUH_
#define CC_CUDA_DEVICE_COLUMN_SUMS_CUH_

#include <cstdint>

#include "cc/cuda/lane_number.cuh"
#include "cc/cuda/stream.cuh"
#include "cc/cuda/warp_scan.cuh"

namespace keras_scan::cuda {

template <class T>
struct Matrix {
  const T* data;
  int64_t rows, columns, row_stride;
};

// A lane has a column, and the warps take its rows in turn.
template <class Total, class T, class Result>
__global__ void __launch_bounds__(kThreads) SumColumns(const Matrix<T> terms, Result* sums) {
  using V = NumberFor<Total>;
  __shared__ Total of_warps[kWarps][kWarpSize];
  const int64_t column = int64_t{blockIdx.x} * kWarpSize + Lane();
  const int64_t rows = column < terms.columns ? terms.rows : 0;
  V total(0);
  KS_UNROLL_BY(kWordsPerThread) for (int64_t row = Warp(); row < rows; row += kWarps) {
    total = total + NumberOf<V>(terms.data[row * terms.row_stride + column]);
  }
  of_warps[Warp()][Lane()] = ElementOf<Total>(total);
  __syncthreads();
  if (Warp() > 0 || column >= terms.columns) return;
  KS_UNROLL for (int warp = 1; warp < kWarps; ++warp) {
    total = total + NumberOf<V>(of_warps[warp][Lane()]);
  }
  sums[column] = ElementOf<Result>(total);
}

// Sums in the type Total. Null `sums` are not wanted.
template <class Total, class T, class Result>
void LaunchColumnSums(const Matrix<T>& terms, Result* sums, Stream& stream) {
  if (!sums) return;
  stream.Launch(SumColumns<Total, T, Result>, CeilDiv(terms.columns, kWarpSize), terms, sums);
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_COLUMN_SUMS_CUH_
