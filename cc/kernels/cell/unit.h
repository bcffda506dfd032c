// What a cell sees of one unit of one row at one step, or of a vector of such units.
//
// A running row has a seat of fast memory, with these values for each unit:
//
//   states     the cell's; in a gradient, what has reached them other than through a product
//   sources    for each gate, what it is fed; in a gradient, that of its recurrent term
//   products   for each gate, its source times its weights
//   totals     only in a gradient: for each bias, the row's share of its gradient so far
//
// A device's `Memory` has the type `V`, and loads and stores it: `Load` and `Store` in the op's
// arrays, `LoadSeat` and `StoreSeat` by the number of a value in the seat. `Expect` is a hint.

#ifndef CC_KERNELS_CELL_UNIT_H_
#define CC_KERNELS_CELL_UNIT_H_

#include <cstdint>
#include <type_traits>

#include "cc/core/portability.h"
#include "cc/kernels/cell/call.h"
#include "cc/kernels/cell/cells.h"

namespace keras_scan::cell {

template <class Cell, class T, class Memory>
struct Unit {
  using V = typename Memory::V;

  KS_IN_KERNEL V State(int state) const { return memory.LoadSeat(state); }
  KS_IN_KERNEL void SetState(int state, V value) const { memory.StoreSeat(state, value); }
  KS_IN_KERNEL V Gate(int gate) const { return Load(arrays.gates, Cell::kGates, gate); }

  KS_IN_KERNEL V Activate(V x) const {
    if (call.activation == Activation::kTanh) return Tanh(x);
    return call.activation == Activation::kRelu ? Select(V(0) > x, V(0), x) : x;
  }

  KS_IN_KERNEL void SetSource(int gate, V value) const {
    memory.StoreSeat(Cell::kStates + gate, value);
  }
  static constexpr int kFirstProduct = Cell::kStates + Cell::kGates;
  KS_IN_KERNEL V Product(int gate) const { return memory.LoadSeat(kFirstProduct + gate); }

  KS_IN_KERNEL V Masked(int gate, V x) const {
    return arrays.mask ? x * memory.Load(OfRow(arrays.mask, gate)) : x;
  }

  // In an array of [parts, rows, units].
  template <class Element>
  KS_IN_KERNEL Element* OfRow(Element* array, int part) const {
    return array + (part * call.rows.count + cursor.row) * call.units + index;
  }

  // In an array of [steps, parts, units], of which the next step will use the same part.
  template <class Element>
  KS_IN_KERNEL Element* OfStep(Element* array, int parts, int part, int ahead = 0) const {
    const int64_t offset =
        ((cursor.step + ahead * call.stride) * parts + part) * call.units + index;
    memory.Expect(array, offset + call.stride * parts * call.units);
    return array + offset;
  }

  KS_IN_KERNEL V Load(const T* array, int parts = 1, int part = 0) const {
    return memory.Load(OfStep(array, parts, part));
  }

  KS_IN_KERNEL void Store(V value, T* array, int parts = 1, int part = 0) const {
    memory.Store(OfStep(array, parts, part), value);
  }

  const CellCall& call;
  const Arrays<T>& arrays;
  const Cursor& cursor;
  int64_t index;
  Memory memory;
};

template <class Cell, class T, class Memory>
struct ForwardUnit : Unit<Cell, T, Memory> {
  using Base = Unit<Cell, T, Memory>;
  using Base::arrays, Base::call, Base::index, Base::memory;
  using V = typename Memory::V;
  static constexpr int kSeatSize = Base::kFirstProduct + Cell::kGates;

  KS_IN_KERNEL V InputTerm(int gate) const {
    return this->Load(arrays.projected, Cell::kGates, gate) + Bias(gate);
  }

  KS_IN_KERNEL V RecurrentTerm(int gate) const {
    const V product = this->Product(gate);
    return Cell::kBiases == 2 ? product + Bias(Cell::kGates + gate) : product;
  }

  KS_IN_KERNEL V Sum(int gate) const { return InputTerm(gate) + RecurrentTerm(gate); }

  KS_IN_KERNEL void Feed(int gate, V value) const {
    this->SetSource(gate, this->Masked(gate, value));
  }

  KS_IN_KERNEL void KeepGate(int gate, V value) const {
    this->Store(value, arrays.gates, Cell::kGates, gate);
  }

  KS_IN_KERNEL void KeepMemo(V value) const { this->Store(value, arrays.memo); }

  KS_IN_KERNEL void Output(V h) const {
    this->Store(h, arrays.y);
    Hold(h);
  }

  KS_IN_KERNEL void BeginRow() const {
    Hold(memory.Load(this->OfRow(arrays.initial_state, 0)));
    if (Cell::kStates == 2) this->SetState(1, memory.Load(this->OfRow(arrays.initial_state, 1)));
  }

  KS_IN_KERNEL void EndRow() const {
    for (int state = 0; state < Cell::kStates; ++state) {
      memory.Store(this->OfRow(arrays.final_state, state), this->State(state));
    }
  }

 private:
  KS_IN_KERNEL V Bias(int part) const {
    return memory.Load(arrays.bias + part * call.units + index);
  }

  KS_IN_KERNEL void Hold(V h) const {
    this->SetState(0, h);
    KS_UNROLL
    for (int gate = 0; gate < Cell::kGatesOnOutput; ++gate) Feed(gate, h);
  }
};

template <class Cell, class T, class Memory>
struct BackwardUnit : Unit<Cell, T, Memory> {
  using Base = Unit<Cell, T, Memory>;
  using Base::arrays, Base::call, Base::cursor, Base::memory;
  using V = typename Memory::V;
  static constexpr int kFirstTotal = Base::kFirstProduct + Cell::kGates;
  static constexpr int kTotals = Cell::kBiases * Cell::kGates, kSeatSize = kFirstTotal + kTotals;

  KS_IN_KERNEL V Memo() const { return this->Load(arrays.memo); }
  KS_IN_KERNEL V Previous() const { return StateBefore(0, arrays.y); }
  KS_IN_KERNEL V PreviousMemory() const { return StateBefore(1, arrays.memo); }

  // The gradient of what the gate was last fed.
  KS_IN_KERNEL V FedGradient(int gate) const { return this->Masked(gate, this->Product(gate)); }

  // All that reaches this step's output. A step asks once, and then `previous` may overwrite `dy`.
  KS_IN_KERNEL V OutputGradient() const {
    const V dy = this->Load(arrays.dy);
    this->Store(Previous(), arrays.previous);
    return FromLaterSteps() + dy;
  }

  // The gradient of the activation's input, from that of its output `y`.
  KS_IN_KERNEL V ThroughActivation(V dy, V y) const {
    if (call.activation == Activation::kTanh) return dy * (V(1) - y * y);
    return call.activation == Activation::kRelu ? Select(y > V(0), dy, V(0)) : dy;
  }

  // Gives the gradients of a gate's two terms. They may overwrite the gate.
  KS_IN_KERNEL void Return(int gate, V d_input, V d_recurrent) const {
    this->Store(d_input, arrays.d_projected, Cell::kGates, gate);
    AddToTotal(gate, d_input);
    if (Cell::kRecurrentGradients) {
      this->Store(d_recurrent, arrays.d_recurrent, Cell::kGates, gate);
      AddToTotal(Cell::kGates + gate, d_recurrent);
    }
    this->SetSource(gate, d_recurrent);
  }
  KS_IN_KERNEL void Return(int gate, V d_sum) const { Return(gate, d_sum, d_sum); }

  KS_IN_KERNEL void BeginRow() const {
    for (int state = 0; state < Cell::kStates; ++state) {
      this->SetState(state, memory.Load(this->OfRow(arrays.d_final_state, state)));
    }
    for (int i = Base::kFirstProduct; i < kSeatSize; ++i) memory.StoreSeat(i, V(0));
  }

  KS_IN_KERNEL void EndRow() const {
    memory.Store(this->OfRow(arrays.d_initial_state, 0), FromLaterSteps());
    if (Cell::kStates == 2) memory.Store(this->OfRow(arrays.d_initial_state, 1), this->State(1));
    T* const d_bias = arrays.d_bias + cursor.row * kTotals * call.units + this->index;
    for (int part = 0; part < kTotals; ++part) {
      memory.Store(d_bias + part * call.units, memory.LoadSeat(kFirstTotal + part));
    }
  }

 private:
  KS_IN_KERNEL void AddToTotal(int part, V term) const {
    memory.StoreSeat(kFirstTotal + part, memory.LoadSeat(kFirstTotal + part) + term);
  }

  KS_IN_KERNEL V FromLaterSteps() const {
    V sum = this->State(0);
    KS_UNROLL
    for (int gate = 0; gate < Cell::kGatesOnOutput; ++gate) sum = sum + FedGradient(gate);
    return sum;
  }

  KS_IN_KERNEL V StateBefore(int state, const T* history) const {
    return memory.Load(cursor.steps_left == 1 ? this->OfRow(arrays.initial_state, state)
                                              : this->OfStep(history, 1, 0, /*ahead=*/1));
  }
};

// A cell with a direction, which is all that a device needs to know of either.
template <class Cell, bool kIsGradient>
struct CellPass {
  template <class T, class Memory>
  using UnitIn =
      std::conditional_t<kIsGradient, BackwardUnit<Cell, T, Memory>, ForwardUnit<Cell, T, Memory>>;

  template <class Batch>
  static KS_IN_KERNEL void Step(Batch& batch) {
    if constexpr (kIsGradient) {
      Cell::Backward(batch);
    } else {
      Cell::Forward(batch);
    }
  }
};

// Calls `visit` with the call's pass, and its arrays.
template <class Visitor>
void VisitPass(const CellCall& call, const Call& buffers, Visitor visit) {
  const auto with_arrays = [&](auto pass) {
    VisitArrays<Arrays>(buffers, [&](const auto& arrays) { visit(pass, arrays); });
  };
  VisitCell(call.kind, [&](auto cell) {
    using Cell = decltype(cell);
    call.is_gradient ? with_arrays(CellPass<Cell, true>{}) : with_arrays(CellPass<Cell, false>{});
  });
}

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_UNIT_H_
