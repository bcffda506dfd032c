// The path for narrow cells. A block walks a few neighbouring rows to their ends, with their seats
// in shared memory. It reads all the weights at each step, and never waits for another block.

#include <algorithm>

#include "cc/kernels/cell/cuda.cuh"

namespace keras_scan::cell {
namespace {

using cuda::kCellRows, cuda::kThreads;

// One value of a seat, for each of a block's rows, so that one load gets them all.
template <class T>
struct alignas(cuda::kPackBytes) Across {
  T rows[kCellRows];
};

template <class Pass, class T>
class NarrowBatch {
 public:
  KS_IN_KERNEL NarrowBatch(const CellCall& call, const Arrays<T>& arrays, Across<T>* seats)
      : call_(call),
        arrays_(arrays),
        seats_(seats),
        units_(call.units),
        columns_(call.gates * units_),
        row_(threadIdx.x % kCellRows) {}

  KS_IN_KERNEL void Run() {
    const int64_t first_row = int64_t{blockIdx.x} * kCellRows;
    int64_t longest = 0;
    for (int64_t row = first_row; row < first_row + kCellRows && row < call_.rows.count; ++row) {
      const int64_t length = call_.Start(row).steps_left;
      longest = length > longest ? length : longest;
    }
    if (first_row + row_ < call_.rows.count) {
      cursor_ = call_.Start(first_row + row_);
      Visit([](const auto& unit) KS_INLINE_LAMBDA { unit.BeginRow(); });
      EndRowIfDone();
    }
    for (int64_t step = 0; step < longest; ++step) {
      Pass::Step(*this);
      if (cursor_.steps_left == 0) continue;
      call_.Advance(cursor_);
      EndRowIfDone();
    }
  }

  // A thread for each column. Nothing reads the products of a row that is not running.
  KS_IN_KERNEL void Multiply(int first_gate, int last_gate) {
    Across<T>* const all_sources = seats_ + static_cast<int>(call_.states) * units_;
    __syncthreads();
    KS_NO_UNROLL
    for (int column = first_gate * units_ + threadIdx.x; column < last_gate * units_;
         column += kThreads) {
      const Across<T>* sources = all_sources + column / units_ * units_;
      const T* weights = arrays_.weights + column;
      Across<T> sums = {};
      int k = 0;
      KS_NO_UNROLL for (; k + kMany <= units_; k += kMany) {
        AddProducts<kMany>(sources + k, weights, kMany, sums);
      }
      KS_NO_UNROLL for (; k < units_; k += kFew) {
        AddProducts<kFew>(sources + k, weights, units_ - k, sums);
      }
      all_sources[columns_ + column] = sums;
    }
    __syncthreads();
  }

  template <class Visitor>
  KS_IN_KERNEL void ForEachUnit(Visitor visit) {
    if (cursor_.steps_left > 0) Visit(visit);
  }

 private:
  // Weights that are loaded together. The last few need a test each, which takes registers.
  static constexpr int kMany = cuda::kWeightBytesInFlight / sizeof(T), kFew = kMany / 4;

  // Goes down a column by up to kCount. All the loads come first, to share one trip to memory.
  template <int kCount>
  KS_IN_KERNEL void AddProducts(const Across<T>* sources, const T*& column, int left,
                                Across<T>& sums) const {
    T weights[kCount];
    KS_UNROLL for (int k = 0; k < kCount; ++k, column += columns_) {
      weights[k] = k < left ? __ldg(column) : 0;
    }
    KS_UNROLL for (int k = 0; k < kCount; ++k) {
      const Across<T> source = k < left ? sources[k] : Across<T>{};
      KS_UNROLL for (int i = 0; i < kCellRows; ++i) {
        sums.rows[i] = std::fma(source.rows[i], weights[k], sums.rows[i]);
      }
    }
  }

  KS_IN_KERNEL void EndRowIfDone() {
    if (cursor_.steps_left == 0) Visit([](const auto& unit) KS_INLINE_LAMBDA { unit.EndRow(); });
  }

  // A thread always gets the same units of the same row, so only products need barriers.
  template <class Visitor>
  KS_IN_KERNEL void Visit(Visitor visit) {
    using Unit = typename Pass::template UnitIn<T, ThreadMemory<T>>;
    KS_NO_UNROLL
    for (int index = threadIdx.x / kCellRows; index < units_; index += kThreads / kCellRows) {
      const ThreadMemory<T> memory{cursor_, &seats_[index].rows[row_], units_ * kCellRows};
      visit(Unit{{call_, arrays_, cursor_, index, memory}});
    }
  }

  const CellCall& call_;
  const Arrays<T>& arrays_;
  Across<T>* const seats_;
  const int units_, columns_, row_;
  Cursor cursor_;
};

// Told that one block is enough, nvcc gives the weights their registers.
template <class Pass, class T>
__global__ __launch_bounds__(kThreads, 1) void RunNarrowCell(const CellCall call,
                                                             const Arrays<T> arrays) {
  NarrowBatch<Pass, T>(call, arrays, reinterpret_cast<Across<T>*>(dynamic_shared)).Run();
  ClearUnusedSteps(call, arrays);
}

template <class Pass, class T>
void Launch(const CellCall& call, const Arrays<T>& arrays, cuda::Stream& stream) {
  const size_t seat_bytes = call.rows.count > 0 ? call.seat_size() * call.units * sizeof(T) : 0;
  // Even with no rows, there may be steps to clear.
  const int64_t blocks = std::max<int64_t>(CeilDiv(call.rows.count, kCellRows), 1);
  stream.LaunchBlocksOf({kThreads, kCellRows * seat_bytes}, RunNarrowCell<Pass, T>, blocks, call,
                        arrays);
}

}  // namespace

void LaunchNarrow(const CellCall& call, const Call& buffers, cuda::Stream& stream) {
  VisitPass(call, buffers,
            [&](auto pass, const auto& arrays) { Launch<decltype(pass)>(call, arrays, stream); });
}

}  // namespace keras_scan::cell
