// Several of a device's lanes as one value. On a CPU, included after simd_begin.h.

#ifndef CC_KERNELS_MATRIX_PACK_H_
#define CC_KERNELS_MATRIX_PACK_H_

#include "cc/core/portability.h"

namespace keras_scan::matrix {

template <class L, int kCount>
struct Pack {
  using Lanes = L;

  Pack() = default;
  KS_IN_KERNEL explicit Pack(typename L::Scalar value) {
    KS_UNROLL for (int i = 0; i < kCount; ++i) at[i] = L(value);
  }

  L at[kCount];
};

#define KS_FOR_EACH_LANE(expression)                                    \
  Pack<L, kCount> result;                                               \
  KS_UNROLL for (int i = 0; i < kCount; ++i) result.at[i] = expression; \
  return result

// clang-format off
template <class L, int kCount> KS_IN_KERNEL auto operator+(const Pack<L, kCount>& a, const Pack<L, kCount>& b) { KS_FOR_EACH_LANE(a.at[i] + b.at[i]); }
template <class L, int kCount> KS_IN_KERNEL auto operator-(const Pack<L, kCount>& a, const Pack<L, kCount>& b) { KS_FOR_EACH_LANE(a.at[i] - b.at[i]); }
template <class L, int kCount> KS_IN_KERNEL auto operator*(const Pack<L, kCount>& a, const Pack<L, kCount>& b) { KS_FOR_EACH_LANE(a.at[i] * b.at[i]); }
template <class L, int kCount> KS_IN_KERNEL auto Exp2(const Pack<L, kCount>& a) { KS_FOR_EACH_LANE(Exp2(a.at[i])); }
// clang-format on

template <class L, int kCount>
KS_IN_KERNEL auto MulAdd(const Pack<L, kCount>& a, const Pack<L, kCount>& b,
                         const Pack<L, kCount>& c) {
  KS_FOR_EACH_LANE(MulAdd(a.at[i], b.at[i], c.at[i]));
}

#undef KS_FOR_EACH_LANE

// Lanes whose sum is the dot product.
template <class L, int kCount>
KS_IN_KERNEL L Dot(const Pack<L, kCount>& a, const Pack<L, kCount>& b) {
  L sum = a.at[0] * b.at[0];
  KS_UNROLL for (int i = 1; i < kCount; ++i) sum = MulAdd(a.at[i], b.at[i], sum);
  return sum;
}

// Where a sum over the columns is added: at its key, or else at 0 with those of all keys.
template <class T>
struct Total {
  T* data;
  bool is_for_each_key = true;
};

// The sums over the keys.
template <class V, int kCount>
struct Sums {
  V at[kCount > 0 ? kCount : 1];
};

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_PACK_H_
