// The rows that one thread is running. Included after simd_begin.h.

#ifndef CC_KERNELS_CELL_CPU_BATCH_H_
#define CC_KERNELS_CELL_CPU_BATCH_H_

#include "cc/core/prefetch.h"
#include "cc/cpu/lane_math.h"
#include "cc/cpu/lane_memory.h"
#include "cc/cpu/vector_product.h"
#include "cc/kernels/cell/cpu.h"
#include "cc/kernels/cell/unit.h"

namespace keras_scan::cell::HWY_NAMESPACE {

namespace simd = cpu::HWY_NAMESPACE;

// A vector of units, of which `count` exist. A seat has room for whole vectors.
template <class T, bool kFull>
struct VectorMemory {
  using V = simd::Lanes<T>;

  KS_INLINE V Load(const T* from) const { return simd::LoadLanes<V, kFull>(from, count); }
  KS_INLINE void Store(T* to, V value) const { simd::StoreLanes<kFull>(value, to, count); }
  KS_INLINE void Expect(const T* array, int64_t offset) const { PrefetchAt(array, offset); }

  KS_INLINE V LoadSeat(int number) const {
    return simd::LoadLanes<V, true>(seat + number * width, 0);
  }
  KS_INLINE void StoreSeat(int number, V value) const {
    simd::StoreLanes<true>(value, seat + number * width, 0);
  }

  T* seat;
  int64_t width, count;
};

template <class Pass, class T>
class Batch {
 public:
  Batch(const CellCall& call, const Arrays<T>& arrays, const simd::Strips<T>* weights, Plan& plan,
        int64_t task, cpu::Crew& crew)
      : call_(call),
        arrays_(arrays),
        weights_(weights),
        plan_(plan),
        task_(task),
        crew_(crew),
        seats_(reinterpret_cast<T*>(plan.SeatsOf(task))),
        seat_stride_(plan.seat_bytes / sizeof(T)),
        width_(RoundUp(call.units, kLanes)) {}

  void Run() {
    for (FillFreeSeats(); size_ > 0; FillFreeSeats()) {
      const auto ends_sooner = [](auto& a, auto& b) { return a.steps_left < b.steps_left; };
      const int64_t steps = std::min_element(cursors_, cursors_ + size_, ends_sooner)->steps_left;
      for (int64_t step = 0; step < steps; ++step) {
        Pass::Step(*this);
        for (int64_t i = 0; i < size_; ++i) call_.Advance(cursors_[i]);
      }
      RetireFinishedRows();
    }
  }

  void Multiply(int first_gate, int last_gate) {
    const auto multiply = [this, first_gate, last_gate](int64_t part) {
      const int64_t strips = width_ / kLanes, parts = crew_.size();
      const int64_t first = strips * part / parts, last = strips * (part + 1) / parts;
      for (int gate = first_gate; gate < last_gate; ++gate) {
        T* sources = seats_ + (call_.states + gate) * width_;
        simd::Multiply(sources, size_, seat_stride_, weights_[gate].Slice(first, last),
                       sources + call_.gates * width_ + first * kLanes);
      }
    };
    crew_.size() == 1 ? multiply(0) : crew_.Share(multiply);
  }

  template <class Visitor>
  KS_INLINE void ForEachUnit(Visitor visit) {
    Visit(0, size_, visit);
  }

 private:
  static constexpr int64_t kLanes = simd::Lanes<T>::kCount;

  template <class Visitor>
  void Visit(int64_t first_seat, int64_t last_seat, Visitor visit) {
    // Copies, since the compiler must assume that a vector's store can change any member.
    const CellCall call = call_;
    const Arrays<T> arrays = arrays_;
    const int64_t width = width_;
    for (int64_t i = first_seat; i < last_seat; ++i) {
      const Cursor cursor = cursors_[i];
      T* const seat = seats_ + i * seat_stride_;
      const auto visit_at = [&](int64_t index, auto is_full) KS_INLINE_LAMBDA {
        using Unit = typename Pass::template UnitIn<T, VectorMemory<T, is_full>>;
        visit(Unit{{call, arrays, cursor, index, {seat + index, width, call.units - index}}});
      };
      int64_t index = 0;
      for (; index + kLanes <= call.units; index += kLanes) visit_at(index, std::true_type());
      if (index < call.units) visit_at(index, std::false_type());
    }
  }

  void FillFreeSeats() {
    for (; size_ < plan_.seats; ++size_) {
      const std::optional<int64_t> row = plan_.NextRow(task_, rows_taken_++);
      if (!row) return;
      cursors_[size_] = call_.Start(*row);
      Visit(size_, size_ + 1, [](const auto& unit) KS_INLINE_LAMBDA { unit.BeginRow(); });
    }
  }

  // The last seat moves into each gap, so that a product's rows stay evenly spaced.
  void RetireFinishedRows() {
    for (int64_t i = size_ - 1; i >= 0; --i) {
      if (cursors_[i].steps_left > 0) continue;
      Visit(i, i + 1, [](const auto& unit) KS_INLINE_LAMBDA { unit.EndRow(); });
      if (i == --size_) continue;
      cursors_[i] = cursors_[size_];
      std::copy_n(seats_ + size_ * seat_stride_, seat_stride_, seats_ + i * seat_stride_);
    }
  }

  const CellCall& call_;
  const Arrays<T>& arrays_;
  const simd::Strips<T>* const weights_;  // For each gate.
  Plan& plan_;
  const int64_t task_;
  cpu::Crew& crew_;
  T* const seats_;
  const int64_t seat_stride_, width_;
  Cursor cursors_[cpu::kMaxCellSeats];
  int64_t size_ = 0, rows_taken_ = 0;
};

}  // namespace keras_scan::cell::HWY_NAMESPACE

#endif  // CC_KERNELS_CELL_CPU_BATCH_H_
