// A call of a matrix recurrence or its gradient, as its kernels see it. spec.cc has the shapes.

#ifndef CC_KERNELS_MATRIX_CALL_H_
#define CC_KERNELS_MATRIX_CALL_H_

#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/rows.h"

namespace keras_scan::matrix {

enum class Kind { kLinear, kLowRank, kDelta, kSelective };

// What a step reads. The first four have an entry for each key, and the last three for each column.
enum Input { kQ, kK, kA, kB, kDecay, kBeta, kV, kDelta, kDy, kInputCount };

// The buffer of one of those, or null.
const Buffer* FindInput(const Call& call, int input);

struct MatrixCall {
  explicit MatrixCall(const Call& call);

  // Whether all that it gives is zeros, or empty.
  bool has_no_state() const { return !rows.count || !groups || !heads || !keys || !values; }

  Kind kind;
  bool is_gradient;
  int element_bytes;
  Rows rows;
  int64_t groups, heads;  // The heads are each group's.
  int64_t keys, values;   // A state's sizes.
  int64_t decays;         // For a head at a step: 1, or one for each key.
};

// The gradients that are sums over a state's columns, to which several tiles add.
enum Summed { kDQ, kDK, kDDecay, kDBeta, kDA, kDB, kSummedCount };

// The buffer of one of those, or null.
const Buffer* FindSummed(const Call& call, int summed);

// Those that the op does not have are null.
template <class T>
struct Arrays {
  explicit Arrays(const Call& call);

  const T* inputs[kInputCount];
  const T *rates, *initial_state, *d_final_state;
  T *y, *final_state;
  T *d_v, *d_delta, *d_initial_state;
  T* summed[kSummedCount];
};

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_CALL_H_
