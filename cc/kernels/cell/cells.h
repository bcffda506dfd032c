// One step of each cell, and of its gradient, for both devices.
//
// A step is written against a batch of rows, which a device supplies:
//
//   batch.Multiply(first, last)   for each of these gates, multiplies what was fed to it by that
//                                 gate's square of the recurrent kernel (in a gradient, transposed)
//   batch.ForEachUnit(visit)      visits every unit of every row: see unit.h
//
// The gates and states are in Keras's order. A memo is one more value that the gradient needs.
//
// A visit reads the op's arrays first. A GPU cannot move a load up past a store or an activation,
// and would make a trip to memory for each.

#ifndef CC_KERNELS_CELL_CELLS_H_
#define CC_KERNELS_CELL_CELLS_H_

#include "cc/core/portability.h"
#include "cc/kernels/cell/call.h"

namespace keras_scan::cell {

template <class V>
KS_INLINE V SigmoidSlope(V sigmoid) {
  return sigmoid * (V(1) - sigmoid);
}

// The sizes of a cell whose gates all read the previous output, and that has no other state.
template <int kGateCount>
struct PlainCell {
  static constexpr int kGates = kGateCount, kGatesOnOutput = kGateCount;
  static constexpr int kStates = 1, kBiases = 1, kMemos = 0, kRecurrentGradients = 0;
};

struct SimpleRnn : PlainCell<1> {
  template <class Batch>
  static KS_IN_KERNEL void Forward(Batch& batch) {
    batch.Multiply(0, 1);
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      const auto h = unit.Activate(unit.Sum(0));
      unit.KeepGate(0, h);
      unit.Output(h);
    });
  }

  template <class Batch>
  static KS_IN_KERNEL void Backward(Batch& batch) {
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      using V = decltype(unit.State(0));
      const V h = unit.Gate(0);
      unit.Return(0, unit.ThroughActivation(unit.OutputGradient(), h));
      unit.SetState(0, V(0));
    });
    batch.Multiply(0, 1);
  }
};

struct GruGates : PlainCell<3> {
  enum { kUpdate, kReset, kCandidate };

  template <class Unit, class V>
  static KS_IN_KERNEL void Blend(const Unit& unit, V update, V candidate) {
    unit.KeepGate(kCandidate, candidate);
    unit.Output(MulAdd(update, unit.State(0), (V(1) - update) * candidate));
  }

  template <class V>
  struct Unblended {
    V d_update, d_candidate;  // For their sums.
  };

  template <class Unit, class V>
  static KS_IN_KERNEL Unblended<V> Unblend(const Unit& unit, V previous) {
    const V update = unit.Gate(kUpdate), candidate = unit.Gate(kCandidate);
    const V dh = unit.OutputGradient();
    unit.SetState(0, dh * update);
    return {dh * (previous - candidate) * SigmoidSlope(update),
            unit.ThroughActivation(dh * (V(1) - update), candidate)};
  }
};

// Resets the candidate's recurrent term, which is the memo and has a gradient of its own.
struct Gru : GruGates {
  static constexpr int kBiases = 2, kMemos = 1, kRecurrentGradients = 3;

  template <class Batch>
  static KS_IN_KERNEL void Forward(Batch& batch) {
    batch.Multiply(0, 3);
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      using V = decltype(unit.State(0));
      const V sums[] = {unit.Sum(kUpdate), unit.Sum(kReset)};
      const auto input = unit.InputTerm(kCandidate), term = unit.RecurrentTerm(kCandidate);
      const auto update = Sigmoid(sums[kUpdate]), reset = Sigmoid(sums[kReset]);
      const auto candidate = unit.Activate(MulAdd(reset, term, input));
      unit.KeepGate(kUpdate, update);
      unit.KeepGate(kReset, reset);
      unit.KeepMemo(term);
      Blend(unit, update, candidate);
    });
  }

  template <class Batch>
  static KS_IN_KERNEL void Backward(Batch& batch) {
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      const auto reset = unit.Gate(kReset), term = unit.Memo();
      const auto [d_update, d_candidate] = Unblend(unit, unit.Previous());
      unit.Return(kUpdate, d_update);
      unit.Return(kReset, d_candidate * term * SigmoidSlope(reset));
      unit.Return(kCandidate, d_candidate, d_candidate * reset);
    });
    batch.Multiply(0, 3);
  }
};

// Resets the output that the candidate reads, so a step has two products in turn.
struct GruResetBefore : GruGates {
  static constexpr int kGatesOnOutput = 2;

  template <class Batch>
  static KS_IN_KERNEL void Forward(Batch& batch) {
    batch.Multiply(0, 2);
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      using V = decltype(unit.State(0));
      const V sums[] = {unit.Sum(kUpdate), unit.Sum(kReset)};
      const auto update = Sigmoid(sums[kUpdate]), reset = Sigmoid(sums[kReset]);
      unit.KeepGate(kUpdate, update);
      unit.KeepGate(kReset, reset);
      unit.Feed(kCandidate, reset * unit.State(0));
    });
    batch.Multiply(2, 3);
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      const auto update = unit.Gate(kUpdate);
      Blend(unit, update, unit.Activate(unit.Sum(kCandidate)));
    });
  }

  template <class Batch>
  static KS_IN_KERNEL void Backward(Batch& batch) {
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      const auto [d_update, d_candidate] = Unblend(unit, unit.Previous());
      unit.Return(kUpdate, d_update);
      unit.Return(kCandidate, d_candidate);
    });
    batch.Multiply(2, 3);
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      const auto reset = unit.Gate(kReset), d_fed = unit.FedGradient(kCandidate);
      unit.Return(kReset, d_fed * unit.Previous() * SigmoidSlope(reset));
      unit.SetState(0, MulAdd(d_fed, reset, unit.State(0)));
    });
    batch.Multiply(0, 2);
  }
};

// The second state is the memory, which is also the memo.
struct Lstm : PlainCell<4> {
  enum { kInput, kForget, kCandidate, kOutput };
  static constexpr int kStates = 2, kMemos = 1;

  template <class Batch>
  static KS_IN_KERNEL void Forward(Batch& batch) {
    batch.Multiply(0, 4);
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      using V = decltype(unit.State(0));
      const V sums[] = {unit.Sum(kInput), unit.Sum(kForget), unit.Sum(kCandidate),
                        unit.Sum(kOutput)};
      const auto input = Sigmoid(sums[kInput]), forget = Sigmoid(sums[kForget]);
      const auto candidate = unit.Activate(sums[kCandidate]), output = Sigmoid(sums[kOutput]);
      const auto memory = MulAdd(forget, unit.State(1), input * candidate);
      unit.KeepGate(kInput, input);
      unit.KeepGate(kForget, forget);
      unit.KeepGate(kCandidate, candidate);
      unit.KeepGate(kOutput, output);
      unit.KeepMemo(memory);
      unit.SetState(1, memory);
      unit.Output(output * unit.Activate(memory));
    });
  }

  template <class Batch>
  static KS_IN_KERNEL void Backward(Batch& batch) {
    batch.ForEachUnit([](const auto& unit) KS_INLINE_LAMBDA {
      using V = decltype(unit.State(0));
      const V input = unit.Gate(kInput), forget = unit.Gate(kForget);
      const V candidate = unit.Gate(kCandidate), output = unit.Gate(kOutput);
      const V memory = unit.Memo(), previous_memory = unit.PreviousMemory();
      const V dh = unit.OutputGradient(), shown = unit.Activate(memory);
      const V d_memory = unit.State(1) + unit.ThroughActivation(dh * output, shown);
      unit.Return(kInput, d_memory * candidate * SigmoidSlope(input));
      unit.Return(kForget, d_memory * previous_memory * SigmoidSlope(forget));
      unit.Return(kCandidate, unit.ThroughActivation(d_memory * input, candidate));
      unit.Return(kOutput, dh * shown * SigmoidSlope(output));
      unit.SetState(0, V(0));
      unit.SetState(1, d_memory * forget);
    });
    batch.Multiply(0, 4);
  }
};

// Calls `visit` with the cell of that kind.
template <class Visitor>
auto VisitCell(Kind kind, Visitor visit) {
  switch (kind) {
    case Kind::kSimpleRnn:
      return visit(SimpleRnn{});
    case Kind::kGru:
      return visit(Gru{});
    case Kind::kGruResetBefore:
      return visit(GruResetBefore{});
    default:
      return visit(Lstm{});
  }
}

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_CELLS_H_
