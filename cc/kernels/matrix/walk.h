// The traversal of every matrix recurrence, on both devices: a task's tiles, each through its row.
//
// The gradient needs each step's old state, last first. It never recovers one from a later one,
// which a decay of 0 would make impossible. It replays from checkpoints instead: see plan.h.

#ifndef CC_KERNELS_MATRIX_WALK_H_
#define CC_KERNELS_MATRIX_WALK_H_

#include <cstdint>
#include <type_traits>

#include "cc/kernels/matrix/rules.h"

namespace keras_scan::matrix {

// A device may have a Block, which takes kChunk steps at once: see cpu_block.h and cuda_block.cuh.
template <class Name, class Tile, class Block = void>
class Walk {
  using At = Step<Tile>;
  using Rule = typename Name::template On<At>;
  using T = typename At::T;
  using V = typename At::V;
  using L = typename V::Lanes;

 public:
  // Without `near` memory, those states are in the workspace too.
  KS_IN_KERNEL Walk(const MatrixCall& call, const Plan& plan, const Arrays<T>& arrays,
                    const Tile& tile, T* workspace, int64_t worker, T* near = nullptr)
      : call_(call), plan_(plan), arrays_(arrays), tile_(tile), workspace_(workspace) {
    T* const own = workspace + worker * plan.worker_size();
    near_ = near ? near : own;
    of_chunk_ = Nth(own, plan.near_states);
    of_span_ = Nth(of_chunk_, plan.chunk_states);
  }

  template <bool kIsGradient>
  KS_IN_KERNEL void Run(int64_t task) {
    const int64_t share = task % plan_.shares, line = task / plan_.shares;
    row_ = call_.rows[line / call_.groups];
    group_ = line % call_.groups;
    if constexpr (kIsGradient) {
      // A row keeps fewer states than it has spans, so these are its own.
      of_row_ = Nth(workspace_ + plan_.checkpoints_start,
                    (group_ * plan_.shares + share) * plan_.row_states + row_.begin / kSpan);
      KS_UNROLL for (int i = 0; i < kSummedCount; ++i) {
        summed_[i] = share == 0 ? arrays_.summed[i]
                                : workspace_ + plan_.copies_start +
                                      (share - 1) * plan_.copy_size() + plan_.copy_offsets[i];
      }
    }
    const int64_t tiles = call_.heads * plan_.tiles_of_head;
    for (int64_t i = tiles * share / plan_.shares; i < tiles * (share + 1) / plan_.shares; ++i) {
      head_ = i / plan_.tiles_of_head;
      column_ = i % plan_.tiles_of_head * plan_.width;
      tile_.columns = call_.values - column_;
      const int64_t state = (line * call_.heads + head_) * call_.keys * call_.values + column_;
      if constexpr (Rule::kHasRates) Read(arrays_.rates + column_, Near(kRates));
      if constexpr (kIsGradient) {
        Backwards(state);
      } else {
        Forwards(state);
      }
    }
  }

 private:
  KS_IN_KERNEL void Forwards(int64_t state) {
    T* const running = Near(kRunning);
    Read(arrays_.initial_state + state, running);
    Advance<kY>(0, row_.length, running, running);
    Write(running, arrays_.final_state + state);
  }

  KS_IN_KERNEL void Backwards(int64_t state) {
    Read(arrays_.d_final_state + state, Near(kAdjoint));
    if constexpr (Rule::kHasRates) Clear(Near(kRatesGradient));
    if (row_.length > 0) {
      T* const initial = Nth(of_span_, plan_.span_states);
      Read(arrays_.initial_state + state, initial);
      Unwind<kSpan>(0, row_.length, initial);
    }
    Write(Near(kAdjoint), arrays_.d_initial_state + state);
    if constexpr (Rule::kHasRates) {
      Write(Near(kRatesGradient), workspace_ + plan_.rates_start + state);
    }
  }

  // Takes the adjoint back over the times from `begin` to before `end`, given the state at `begin`.
  template <int kStride>
  KS_IN_KERNEL void Unwind(int64_t begin, int64_t end, T* first) {
    T* const kept = kStride == kSpan ? of_row_ : kStride == kChunk ? of_span_ : of_chunk_;
    const auto state = [&](int64_t i)
                           KS_INLINE_LAMBDA { return i == 0 ? first : Nth(kept, i - 1); };
    const int64_t last = (end - begin - 1) / kStride;
    if constexpr (kStride == 1) {
      Stage(begin);
      if (IsBlock(begin, end)) return TakeBlockBack(begin, first);
      V recalled[kChunk];
      KS_NO_UNROLL for (int i = 0; i <= last; ++i) {
        Take<kQueryGradient>(begin + i, state(i), i < last ? state(i + 1) : Near(kRunning),
                             recalled[i]);
      }
      KS_NO_UNROLL for (int i = last; i >= 0; --i) TakeBack(begin + i, state(i), recalled[i]);
    } else {
      KS_NO_UNROLL for (int64_t i = 0; i < last; ++i) {
        Advance<kNothing>(begin + i * kStride, begin + (i + 1) * kStride, state(i), state(i + 1));
      }
      KS_NO_UNROLL for (int64_t i = last; i >= 0; --i) {
        const int64_t from = begin + i * kStride;
        Unwind<kStride == kSpan ? kChunk : 1>(from, i == last ? end : from + kStride, state(i));
      }
    }
  }

  template <Output kOutput>
  KS_IN_KERNEL void Advance(int64_t begin, int64_t end, T* from, T* to) {
    T* const running = Near(kRunning);
    V recalled;
    KS_NO_UNROLL for (int64_t time = begin; time < end;) {
      if (time % kChunk == 0) Stage(time);
      const int steps = time % kChunk == 0 && IsBlock(time, end) ? kChunk : 1;
      T* const old = time == begin ? from : running;
      T* const next = time + steps == end ? to : running;
      steps == 1 ? Take<kOutput>(time, old, next, recalled) : TakeBlock<kOutput>(time, old, next);
      time += steps;
    }
  }

  KS_IN_KERNEL bool IsBlock(int64_t time, int64_t end) const {
    bool is_block = !std::is_void_v<Block> && call_.decays <= 1 && time + kChunk <= end;
    for (int i = 1; is_block && i < kChunk; ++i) is_block = !row_.RestartsAt(time + i);
    if constexpr (!std::is_void_v<Block> && !Rule::kHasRates) {
      return is_block && Block::KeepsDecaysInRange(AtTime(time), AtTime(time + 1));
    }
    return is_block;
  }

  template <Output kOutput>
  KS_CALLED_IN_KERNEL void TakeBlock([[maybe_unused]] int64_t time, [[maybe_unused]] T* from,
                                     [[maybe_unused]] T* to) const {
    if constexpr (!std::is_void_v<Block>) {
      if (row_.RestartsAt(time)) Clear(from);
      ExpectChunk<kOutput>(time);
      Block(AtTime(time), AtTime(time + 1)).template Advance<kOutput == kY>(from, to);
    }
  }

  KS_CALLED_IN_KERNEL void TakeBlockBack([[maybe_unused]] int64_t time,
                                         [[maybe_unused]] T* old) const {
    if constexpr (!std::is_void_v<Block>) {
      if (row_.RestartsAt(time)) Clear(old);
      ExpectChunk<kQueryGradient>(time);
      Block(AtTime(time), AtTime(time + 1)).Back(old);
      if (row_.RestartsAt(time)) Clear(Near(kAdjoint));
    }
  }

  // One step. Where a segment starts, it clears `from` first, so the gradient finds that too.
  template <Output kOutput>
  KS_CALLED_IN_KERNEL void Take(int64_t time, T* from, T* to, V& recalled) const {
    if (row_.RestartsAt(time)) Clear(from);
    const At at = AtTime(time);
    Expect<kOutput>(time);
    TakeStep<kOutput>(Rule(at, recalled = Rule::Recall(at, from)), from, to);
  }

  KS_CALLED_IN_KERNEL void TakeBack(int64_t time, const T* old, const V& recalled) const {
    const At at = AtTime(time);
    Rule(at, recalled).Back(old, at.Load(kDy));
    if (row_.RestartsAt(time)) Clear(Near(kAdjoint));
  }

  // For the chunk that starts at this time.
  KS_IN_KERNEL void Stage([[maybe_unused]] int64_t time) const {
    if constexpr (Tile::kStagesInputs) {
      tile_.Stage(AtTime(time), AtTime(time + 1), row_.length - time);
    }
  }

  // A tile's steps lie too far apart for the hardware to foresee them.
  template <Output kOutput>
  KS_IN_KERNEL void Expect(int64_t time) const {
    constexpr int kAhead = kOutput == kQueryGradient ? -kChunk : kChunk;
    if (time + kAhead < 0 || time + kAhead >= row_.length) return;
    const At at = AtTime(time + kAhead);
    const auto of_keys = [&](const T* array) KS_INLINE_LAMBDA {
      if (array) tile_.Expect(array + at.of_keys, call_.keys);
    };
    if constexpr (kOutput == kQueryGradient) of_keys(summed_[kDQ]), of_keys(summed_[kDK]);
    if constexpr (Tile::kStagesInputs) return;  // Staging fetches ahead for itself.

    const int64_t columns = tile_.columns < plan_.width ? tile_.columns : plan_.width;
    const auto of_values = [&](const T* array) KS_INLINE_LAMBDA {
      if (array) tile_.Expect(array + at.of_values, columns);
    };
    const auto& inputs = arrays_.inputs;
    if constexpr (kOutput == kQueryGradient) {
      of_keys(inputs[kQ]);
      of_values(inputs[kDy]), of_values(arrays_.d_v), of_values(arrays_.d_delta);
    } else {
      of_keys(inputs[kK]), of_keys(inputs[kA]), of_keys(inputs[kB]);
      of_values(inputs[kV]), of_values(inputs[kDelta]);
      if (inputs[kDecay]) tile_.Expect(at.decays().data, call_.decays);
      if constexpr (kOutput == kY) of_keys(inputs[kQ]), of_values(arrays_.y);
    }
  }

  // A Block that stages its inputs makes all its other loads at its start too.
  template <Output kOutput>
  KS_IN_KERNEL void ExpectChunk(int64_t time) const {
    for (int i = 0; !Tile::kStagesInputs && i < kChunk; ++i) Expect<kOutput>(time + i);
  }

  KS_IN_KERNEL At AtTime(int64_t time) const {
    const int64_t group = row_.StepAt(time) * call_.groups + group_;
    const int64_t head = group * call_.heads + head_;
    return {tile_,
            arrays_,
            summed_,
            near_,
            plan_.state_size,
            call_.decays,
            group * call_.keys,
            head,
            head * call_.values + column_,
            time};
  }

  KS_IN_KERNEL T* Nth(T* states, int64_t n) const { return states + n * plan_.state_size; }
  KS_IN_KERNEL T* Near(NearState state) const { return Nth(near_, state); }

  // These move the tile's columns of a [keys, values] array.
  KS_IN_KERNEL void Read(const T* array, T* state) const {
    tile_.template OverKeys<0>([&](int64_t key, V*, L*) KS_INLINE_LAMBDA {
      tile_.Set(state, key, tile_.Load(array + key * call_.values));
    });
  }
  KS_IN_KERNEL void Write(const T* state, T* array) const {
    tile_.template OverKeys<0>([&](int64_t key, V*, L*) KS_INLINE_LAMBDA {
      tile_.Store(array + key * call_.values, tile_.Get(state, key));
    });
  }
  KS_IN_KERNEL void Clear(T* state) const {
    tile_.template OverKeys<0>([&](int64_t key, V*, L*)
                                   KS_INLINE_LAMBDA { tile_.Set(state, key, V(0)); });
  }

  const MatrixCall& call_;
  const Plan& plan_;
  const Arrays<T>& arrays_;
  Tile tile_;
  T *workspace_, *near_, *of_chunk_, *of_span_, *of_row_ = nullptr;
  T* summed_[kSummedCount] = {};
  Row row_ = {};
  int64_t group_ = 0, head_ = 0, column_ = 0;
};

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_WALK_H_
