// kChunk steps of a selective scan at once, with the state in registers.
//
// Every entry of that state is a recurrence of its own. So a thread takes one column of 128 bits of
// keys through the whole chunk, by the same rule as a single step, and meets no barrier on the way.
// The sums over keys and over columns are made afterwards, for all the chunk's steps together.

#ifndef CC_KERNELS_MATRIX_CUDA_BLOCK_CUH_
#define CC_KERNELS_MATRIX_CUDA_BLOCK_CUH_

#include <cstdint>

#include "cc/cuda/stream.cuh"
#include "cc/kernels/matrix/cuda_tile.cuh"

namespace keras_scan::matrix {

// A thread's own entries as a tile, whose states and results are arrays of the thread's.
template <class T>
struct ThreadTile {
  using Scalar = T;
  using L = cuda::Number<T>;
  using V = Pack<L, 1>;
  static constexpr int kKeys = cuda::kPackBytes / sizeof(T);
  static constexpr bool kStagesInputs = true;

  struct alignas(cuda::kPackBytes) Keys {
    T at[kKeys];
  };

  KS_IN_KERNEL const T* Staged(Input input, int64_t time) const {
    return input == kQ ? q.at : input == kK ? k.at : stage.Find(input, time) + column;
  }
  KS_IN_KERNEL V Load(const T* from) const { return V(*from); }
  KS_IN_KERNEL void StoreOnce(T* to, const V& value) const { *to = value.at[0].value; }
  KS_IN_KERNEL V Get(const T* state, int64_t key) const { return V(state[key]); }
  KS_IN_KERNEL void Set(T* state, int64_t key, const V& value) const {
    StoreOnce(state + key, value);
  }

  // The sums and dots are only this thread's terms. All that the rule makes of them is linear.
  template <int kSums, class Visitor, class... Totals>
  KS_IN_KERNEL Sums<V, kSums> OverKeys(Visitor visit, Totals... totals) const {
    static_assert(sizeof...(Totals) <= 1);
    Sums<V, kSums> sums;
    KS_UNROLL for (int s = 0; s < kSums; ++s) sums.at[s] = V(0);
    KS_UNROLL for (int key = 0; key < kKeys; ++key) {
      L dot;
      visit(key, sums.at, &dot);
      ((totals.data[key] = dot.value), ...);
    }
    return sums;
  }

  Keys q, k;
  const StagedInputs<T>& stage;
  int column;
};

// walk.h describes the interface. The number of keys must be a multiple of a thread's.
template <class T>
class SelectiveBlock {
  using At = Step<BlockTile<T>>;
  using Keys = typename ThreadTile<T>::Keys;
  using Rule = Selective<Step<ThreadTile<T>>>;
  static constexpr int kKeys = ThreadTile<T>::kKeys, kColumns = kTileBytes / sizeof(T);
  static constexpr int kKeysAtOnce = 16, kSlices = kKeysAtOnce / kKeys;

 public:
  static constexpr int kThreads = kColumns * kSlices;
  static_assert(kThreads == kChunk * kKeysAtOnce, "Each thread adds up one key at one step.");

  // At the start of the block's shared memory.
  union Scratch {
    typename BlockTile<T>::Dots of_single_steps;
    T terms[kChunk][kSlices][kColumns];
    Keys dots[kChunk][kSlices][kColumns + 1];  // One more spreads them over the banks.
  };

  // From the block's first two steps.
  KS_IN_KERNEL SelectiveBlock(const At& first, const At& second)
      : at_(first),
        to_keys_(second.of_keys - first.of_keys),
        to_values_(second.of_values - first.of_values),
        column_(threadIdx.x % kColumns),
        slice_(threadIdx.x / kColumns) {}

  template <bool kGivesY>
  KS_IN_KERNEL void Advance(const T* from, T* to) {
    ForEachRound([&]() KS_INLINE_LAMBDA {
      Own own;
      if (has_keys()) {
        T* const state = own.near[kRunning];
        Read(from, state);
        Read(at_.Near(kRates), own.near[kRates]);
        KS_UNROLL for (int t = 0; t < kChunk; ++t) {
          WithRule(t, own, [&](const Rule& rule) KS_INLINE_LAMBDA {
            TakeStep<kGivesY ? kY : kNothing>(rule, state, state);
          });
        }
        Write(state, to);
      }
      if constexpr (kGivesY) SumOverKeys(own.y_or_d_v, at_.arrays.y);
    });
  }

  // Takes the adjoint from after the block to before it, and gives the gradients.
  KS_IN_KERNEL void Back(const T* old) {
    ForEachRound([&]() KS_INLINE_LAMBDA {
      const T d_q = HasTotal() ? *TotalOf(kDQ) : 0, d_k = HasTotal() ? *TotalOf(kDK) : 0;
      Own own;
      T states[kChunk + 1][kKeys] = {};
      if (has_keys()) {
        Read(old, states[0]);
        for (const NearState near : {kAdjoint, kRates, kRatesGradient}) {
          Read(at_.Near(near), own.near[near]);
        }
        KS_UNROLL for (int t = 0; t < kChunk; ++t) {
          WithRule(t, own, [&](const Rule& rule) KS_INLINE_LAMBDA {
            TakeStep<kQueryGradient>(rule, states[t], states[t + 1]);
          });
        }
      }
      SumOverColumns(own.dots, kDQ, d_q);
      if (has_keys()) {
        KS_UNROLL for (int t = kChunk - 1; t >= 0; --t) {
          WithRule(t, own, [&](const Rule& rule) KS_INLINE_LAMBDA {
            rule.Back(states[t], rule.at.Load(kDy));
          });
        }
        Write(own.near[kAdjoint], at_.Near(kAdjoint));
        Write(own.near[kRatesGradient], at_.Near(kRatesGradient));
      }
      SumOverColumns(own.dots, kDK, d_k);
      SumOverKeys(own.y_or_d_v, at_.arrays.d_v);
      SumOverKeys(own.d_delta, at_.arrays.d_delta);
    });
  }

 private:
  // What a thread has in registers.
  struct Own {
    T near[kRatesGradient + 1][kKeys] = {};
    T y_or_d_v[kChunk] = {}, d_delta[kChunk] = {};
    Keys dots[kChunk] = {};
  };

  // Single steps share the states out in another way, so there is a barrier at each end.
  template <class Work>
  KS_IN_KERNEL void ForEachRound(Work work) {
    __syncthreads();
    KS_NO_UNROLL for (first_key_ = 0; first_key_ < at_.tile.keys; first_key_ += kKeysAtOnce) work();
    __syncthreads();
  }

  KS_IN_KERNEL int own_key() const { return first_key_ + slice_ * kKeys; }
  KS_IN_KERNEL bool has_keys() const { return own_key() < at_.tile.keys; }

  KS_IN_KERNEL void Read(const T* state, T* own) const {
    const T* const first = state + at_.tile.IndexOf(own_key(), column_);
    KS_UNROLL for (int i = 0; i < kKeys; ++i) own[i] = first[at_.tile.IndexOf(i, 0)];
  }
  KS_IN_KERNEL void Write(const T* own, T* state) const {
    T* const first = state + at_.tile.IndexOf(own_key(), column_);
    KS_UNROLL for (int i = 0; i < kKeys; ++i) first[at_.tile.IndexOf(i, 0)] = own[i];
  }

  // Calls `visit` with the rule for step t, pointed at the thread's own arrays.
  template <class Visitor>
  KS_IN_KERNEL void WithRule(int t, Own& own, Visitor visit) const {
    const StagedInputs<T>& stage = at_.tile.stage;
    const auto keys = [&](Input input) KS_INLINE_LAMBDA {
      return *reinterpret_cast<const Keys*>(stage.Find(input, t) + own_key());
    };
    Arrays<T> results = at_.arrays;
    results.y = results.d_v = own.y_or_d_v + t;
    results.d_delta = own.d_delta + t;
    results.summed[kDQ] = results.summed[kDK] = own.dots[t].at;
    const ThreadTile<T> tile{keys(kQ), keys(kK), stage, column_};
    const Step<ThreadTile<T>> step{tile, results, results.summed, own.near[0], kKeys, 0, 0, 0,
                                   0,    t};
    visit(Rule(step, typename Rule::V(0)));
  }

  KS_IN_KERNEL static Scratch& scratch() { return *reinterpret_cast<Scratch*>(dynamic_shared); }

  KS_IN_KERNEL void SumOverKeys(const T (&terms)[kChunk], T* array) const {
    KS_UNROLL for (int t = 0; t < kChunk; ++t) scratch().terms[t][slice_][column_] = terms[t];
    __syncthreads();
    KS_UNROLL for (int i = 0; i < kChunk / kSlices; ++i) {
      if (column_ >= at_.tile.columns) continue;
      const int t = i * kSlices + slice_;
      T* const result = array + at_.of_values + t * to_values_ + column_;
      T sum = first_key_ > 0 ? *result : 0;
      KS_UNROLL for (int s = 0; s < kSlices; ++s) sum += scratch().terms[t][s][column_];
      *result = sum;
    }
    __syncthreads();
  }

  // The one sum over the columns that this thread makes.
  KS_IN_KERNEL static int total_step() { return threadIdx.x / kKeysAtOnce; }
  KS_IN_KERNEL static int total_key() { return threadIdx.x % kKeysAtOnce; }
  KS_IN_KERNEL bool HasTotal() const { return first_key_ + total_key() < at_.tile.keys; }
  KS_IN_KERNEL T* TotalOf(Summed which) const {
    return at_.TotalOf(which).data + total_step() * to_keys_ + first_key_ + total_key();
  }

  // `so_far` is what the total holds. It was loaded early, so as not to be waited for here.
  KS_IN_KERNEL void SumOverColumns(const Keys (&dots)[kChunk], Summed which, T so_far) const {
    KS_UNROLL for (int t = 0; t < kChunk; ++t) scratch().dots[t][slice_][column_] = dots[t];
    __syncthreads();
    T sum = 0;
    KS_UNROLL for (int column = 0; column < kColumns; ++column) {
      sum += scratch().dots[total_step()][total_key() / kKeys][column].at[total_key() % kKeys];
    }
    if (HasTotal()) *TotalOf(which) = so_far + sum;
    __syncthreads();
  }

  const At& at_;
  const int64_t to_keys_, to_values_;  // From a step to the next.
  const int column_, slice_;
  int first_key_ = 0;  // Of the round.
};

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_CUDA_BLOCK_CUH_
