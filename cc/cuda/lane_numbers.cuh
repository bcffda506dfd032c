// Several values of one thread as a vector. Their loads share one trip to memory and one address.

#ifndef CC_CUDA_LANE_NUMBERS_CUH_
#define CC_CUDA_LANE_NUMBERS_CUH_

#include <cstdint>

#include "cc/cuda/lane_number.cuh"
#include "cc/cuda/tuning.h"

namespace keras_scan::cuda {

#define KS_FOR_EACH_NUMBER(Result, expression)                          \
  Result result;                                                        \
  KS_UNROLL for (int i = 0; i < kCount; ++i) result.at[i] = expression; \
  return result

template <class T, int kCount>
struct Numbers {
  using V = Numbers;
  struct Truths {
    Truth at[kCount];
  };

  Numbers() = default;
  KS_INLINE explicit Numbers(T value) {
    KS_UNROLL for (int i = 0; i < kCount; ++i) at[i] = Number<T>(value);
  }

  // clang-format off
  friend KS_INLINE V operator+(V a, V b) { KS_FOR_EACH_NUMBER(V, a.at[i] + b.at[i]); }
  friend KS_INLINE V operator-(V a, V b) { KS_FOR_EACH_NUMBER(V, a.at[i] - b.at[i]); }
  friend KS_INLINE V operator*(V a, V b) { KS_FOR_EACH_NUMBER(V, a.at[i] * b.at[i]); }
  friend KS_INLINE V operator/(V a, V b) { KS_FOR_EACH_NUMBER(V, a.at[i] / b.at[i]); }
  friend KS_INLINE V MulAdd(V a, V b, V c) { KS_FOR_EACH_NUMBER(V, MulAdd(a.at[i], b.at[i], c.at[i])); }
  friend KS_INLINE V NegMulAdd(V a, V b, V c) { KS_FOR_EACH_NUMBER(V, NegMulAdd(a.at[i], b.at[i], c.at[i])); }
  friend KS_INLINE V Larger(V a, V b) { KS_FOR_EACH_NUMBER(V, Larger(a.at[i], b.at[i])); }
  friend KS_INLINE V Smaller(V a, V b) { KS_FOR_EACH_NUMBER(V, Smaller(a.at[i], b.at[i])); }
  friend KS_INLINE V Exp(V a) { KS_FOR_EACH_NUMBER(V, Exp(a.at[i])); }
  friend KS_INLINE V Log(V a) { KS_FOR_EACH_NUMBER(V, Log(a.at[i])); }
  friend KS_INLINE V Tanh(V a) { KS_FOR_EACH_NUMBER(V, Tanh(a.at[i])); }
  friend KS_INLINE V Sigmoid(V a) { KS_FOR_EACH_NUMBER(V, Sigmoid(a.at[i])); }
  friend KS_INLINE V Select(Truths holds, V a, V b) { KS_FOR_EACH_NUMBER(V, Select(holds.at[i], a.at[i], b.at[i])); }
  friend KS_INLINE Truths operator>(V a, V b) { KS_FOR_EACH_NUMBER(Truths, a.at[i] > b.at[i]); }
  // clang-format on

  Number<T> at[kCount];
};

// A thread's share of a *span* of a row, which a warp covers: every 32nd element. Its pointers are
// to the first of those. What lies beyond the row's end is 0, and is not stored.
template <class T, int kCount>
class SpanShare {
 public:
  using V = Numbers<T, kCount>;
  static constexpr int kSpan = kCount * kWarpSize;

  // With so many elements of the row left, from the thread's first.
  KS_INLINE explicit SpanShare(int64_t left) : left_(left < kSpan ? left : kSpan) {}

  KS_INLINE V Load(const T* from) const {
    KS_FOR_EACH_NUMBER(V, Number<T>(Has(i) ? from[i * kWarpSize] : 0));
  }
  KS_INLINE void Store(T* to, V values) const {
    KS_UNROLL for (int i = 0; i < kCount; ++i) {
      if (Has(i)) to[i * kWarpSize] = values.at[i].value;
    }
  }
  KS_INLINE V Own(V values) const { KS_FOR_EACH_NUMBER(V, ZeroUnless({Has(i)}, values.at[i])); }

  // The first is always in the row.
  KS_INLINE bool Has(int i) const { return i == 0 || i * kWarpSize < left_; }

 private:
  int left_;
};

#undef KS_FOR_EACH_NUMBER

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LANE_NUMBERS_CUH_
