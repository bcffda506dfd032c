// A call of CellScan or CellScanGrad, as its kernels see it. spec.cc explains the arrays.

#ifndef CC_KERNELS_CELL_CALL_H_
#define CC_KERNELS_CELL_CALL_H_

#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/portability.h"
#include "cc/core/rows.h"

namespace keras_scan::cell {

// In the order of the attributes' choices.
enum class Kind { kSimpleRnn, kGru, kGruResetBefore, kLstm };
enum class Activation { kTanh, kRelu, kLinear };

// How far a kernel has come along one row. A gradient walks the other way.
struct Cursor {
  int64_t row = 0, step = 0, steps_left = 0;
};

struct CellCall {
  explicit CellCall(const Call& call);

  KS_INLINE Cursor Start(int64_t number) const {
    const Row row = rows[number];
    return {number, stride > 0 ? row.begin : row.begin + row.length - 1, row.length};
  }

  KS_INLINE void Advance(Cursor& cursor, int64_t steps = 1) const {
    cursor.step += steps * stride;
    cursor.steps_left -= steps;
  }

  // Values that a row needs while it runs, for each unit. unit.h lays them out.
  KS_INLINE int64_t seat_size() const { return states + (is_gradient ? 2 + biases : 2) * gates; }

  Kind kind;
  Activation activation;
  bool is_gradient;
  int element_bytes;
  Rows rows;
  int64_t units, gates, states, biases;
  int64_t stride;  // From one step to the next that is walked: 1 or -1.
};

// Those that the op does not have are null.
template <class T>
struct Arrays {
  explicit Arrays(const Call& call);

  const T *weights, *mask, *initial_state;
  const T *projected, *bias, *dy, *d_final_state;
  T *y, *gates, *memo, *final_state;
  T *d_projected, *d_recurrent, *previous, *d_initial_state, *d_bias;

  // The results that have `width` values for each step. Steps after the last row get zeros.
  struct StepResult {
    T* data;
    int64_t width;
  } step_results[3];
};

}  // namespace keras_scan::cell

#endif  // CC_KERNELS_CELL_CALL_H_
