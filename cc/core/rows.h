// The rows of an op that takes a state into each, and gives one back.
//
// Within a row, the state starts again from zeros wherever neighbouring segment_ids differ. The
// attribute `padded` lets row_splits end before the steps do, and results are 0 after that.

#ifndef CC_CORE_ROWS_H_
#define CC_CORE_ROWS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "cc/core/call.h"
#include "cc/core/op_spec.h"
#include "cc/core/portability.h"

namespace keras_scan {

// A row's *time* counts its steps in the order walked.
struct Row {
  KS_INLINE int64_t StepAt(int64_t time) const {
    return reverse ? begin + length - 1 - time : begin + time;
  }
  KS_INLINE int64_t TimeOf(int64_t step) const { return reverse ? StepAt(0) - step : step - begin; }

  // Whether a segment other than the first starts at this time.
  KS_INLINE bool RestartsAt(int64_t time) const {
    return ids.data && time > 0 && ids[StepAt(time)] != ids[StepAt(time - 1)];
  }

  int64_t number, begin, length;
  bool reverse;
  IndexArray ids;
};

struct Rows {
  explicit Rows(const Call& call);

  KS_INLINE Row operator[](int64_t number) const {
    const int64_t begin = Split(number), end = Split(number + 1);
    return {number, begin, end > begin ? end - begin : 0, reverse, ids};
  }

  // The last row that starts at or before a step. There must be a row.
  KS_INLINE int64_t At(int64_t step) const {
    return Boundaries{Boundaries::kRowSplits, splits}.RowAt(step);
  }

  // Those that lie in a row.
  KS_INLINE int64_t used_steps() const { return Split(count); }

  // Within the steps even if the row splits are invalid, as nothing checks them on a GPU.
  KS_INLINE int64_t Split(int64_t number) const {
    const int64_t split = splits[number];
    return split < 0 ? 0 : split > steps ? steps : split;
  }

  int64_t count, steps;
  bool reverse;
  bool padded;  // Whether steps may follow the last row. Their results are 0.
  IndexArray splits, ids;
};

// Calls `visit` with a family's Arrays, in the call's type: float or double.
template <template <class> class Arrays, class Visitor>
void VisitArrays(const Call& call, Visitor visit) {
  call.element().bytes == 8 ? visit(Arrays<double>(call)) : visit(Arrays<float>(call));
}

// The operands that cut the dimension "steps" into "rows". The op needs the attribute padded.
Operand RowSplits();
Operand LiveSteps();

// Gives the op the operands row_splits and segment_ids, and the attributes reverse and padded.
OpSpec WithRows(OpSpec spec);

// An operand that has a gradient, and the name of that.
struct Differentiable {
  Operand operand;
  std::string_view gradient;
};

// An op that gives y and final_state, and its gradient, both WithRows. The last operand is the
// initial state.
std::vector<OpSpec> SpecsOverRows(std::string_view name, std::string_view gradient_name,
                                  const std::vector<Differentiable>& operands, Pattern y_shape);

}  // namespace keras_scan

#endif  // CC_CORE_ROWS_H_
