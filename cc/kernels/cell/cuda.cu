// One launch runs the whole loop. A block walks a few neighbouring rows together, so that it reads
// each weight once for all of them, and never waits for another block.

#include "cc/cuda/lane_number.cuh"
#include "cc/cuda/stream.cuh"
#include "cc/kernels/cell/unit.h"
#include "cc/kernels/families.h"

namespace keras_scan::cell {
namespace {

using cuda::kCellRows, cuda::kThreads;

// One value of a seat, for each of a block's rows, so that one load gets them all.
template <class T>
struct alignas(cuda::kPackBytes) Across {
  T rows[kCellRows];
};

template <class T>
struct ThreadMemory {
  using V = cuda::Number<T>;

  KS_IN_KERNEL V Load(const T* from) const { return V(*from); }
  KS_IN_KERNEL void Store(T* to, V value) const { *to = value.value; }
  KS_IN_KERNEL void Expect(const T*, int64_t) const {}
  KS_IN_KERNEL V LoadSeat(int number) const { return V(seats[number * width].rows[row]); }
  KS_IN_KERNEL void StoreSeat(int number, V value) const {
    seats[number * width].rows[row] = value.value;
  }

  Across<T>* seats;
  T* totals;
  int width, row;
};

template <class Pass, class T>
class Batch {
 public:
  KS_IN_KERNEL Batch(const CellCall& call, const Arrays<T>& arrays, Across<T>* seats)
      : call_(call),
        arrays_(arrays),
        seats_(seats),
        units_(call.units),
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
    const int columns = call_.gates * units_;
    Across<T>* const all_sources = seats_ + call_.states * units_;
    __syncthreads();
    for (int column = first_gate * units_ + threadIdx.x; column < last_gate * units_;
         column += kThreads) {
      const Across<T>* sources = all_sources + column / units_ * units_;
      const T* weights = arrays_.weights + column;
      Across<T> sums = {};
      KS_UNROLL_BY(cuda::kWordsPerThread)
      for (int k = 0; k < units_; ++k) {
        const Across<T> source = sources[k];
        const T weight = weights[int64_t{k} * columns];
        KS_UNROLL
        for (int i = 0; i < kCellRows; ++i) {
          sums.rows[i] = std::fma(source.rows[i], weight, sums.rows[i]);
        }
      }
      all_sources[columns + column] = sums;
    }
    __syncthreads();
  }

  template <class Visitor>
  KS_IN_KERNEL void ForEachUnit(Visitor visit) {
    if (cursor_.steps_left > 0) Visit(visit);
  }

 private:
  KS_IN_KERNEL void EndRowIfDone() {
    if (cursor_.steps_left == 0) Visit([](const auto& unit) KS_INLINE_LAMBDA { unit.EndRow(); });
  }

  // A thread always gets the same units of the same row, so only products need barriers.
  template <class Visitor>
  KS_IN_KERNEL void Visit(Visitor visit) {
    using Unit = typename Pass::template UnitIn<T, ThreadMemory<T>>;
    const int64_t first_total = cursor_.row * call_.biases * call_.gates * units_;
    for (int index = threadIdx.x / kCellRows; index < units_; index += kThreads / kCellRows) {
      T* const totals = call_.is_gradient ? arrays_.d_bias + first_total + index : nullptr;
      visit(Unit{{call_, arrays_, cursor_, index, {seats_ + index, totals, units_, row_}}});
    }
  }

  const CellCall& call_;
  const Arrays<T>& arrays_;
  Across<T>* const seats_;
  const int units_, row_;
  Cursor cursor_;
};

// Even with no rows, there may be steps to clear.
KS_INLINE int64_t Blocks(const CellCall& call) {
  return call.rows.count == 0 ? 1 : (call.rows.count - 1) / kCellRows + 1;
}

// Seats that do not fit in shared memory are in the workspace.
template <class Pass, class T>
__global__ __launch_bounds__(kThreads) void RunRows(const CellCall call, const Arrays<T> arrays,
                                                    Across<T>* workspace) {
  __shared__ Across<T> shared[cuda::kCellSharedBytes / sizeof(Across<T>)];
  Across<T>* seats = workspace ? workspace + blockIdx.x * call.seat_size() * call.units : shared;
  Batch<Pass, T>(call, arrays, seats).Run();

  const int64_t threads = Blocks(call) * kThreads;
  KS_UNROLL
  for (const auto [data, width] : arrays.step_results) {
    const int64_t first = call.rows.used_steps() * width + cuda::ThreadIndex();
    for (int64_t i = first; i < call.rows.steps * width; i += threads) data[i] = 0;
  }
}

size_t WorkspaceBytes(const CellCall& call) {
  const int64_t bytes = call.seat_size() * call.units * kCellRows * call.element_bytes;
  return bytes <= cuda::kCellSharedBytes ? 0 : Blocks(call) * bytes;
}

template <class Pass, class T>
void Launch(const CellCall& call, const Arrays<T>& arrays, void* workspace, cuda::Stream& stream) {
  auto* seats = WorkspaceBytes(call) > 0 ? static_cast<Across<T>*>(workspace) : nullptr;
  stream.Launch(RunRows<Pass, T>, Blocks(call), call, arrays, seats);
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& call) { return WorkspaceBytes(CellCall(call)); }

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const CellCall call(given);
  if (call.units == 0) return;
  VisitPass(call, given, [&](auto pass, const auto& arrays) {
    Launch<decltype(pass)>(call, arrays, workspace, stream);
  });
}

}  // namespace keras_scan::cell
