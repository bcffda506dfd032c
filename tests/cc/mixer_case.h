// One call of a matrix recurrence or the convolution, and what plain loops say that it gives.

#ifndef TESTS_CC_MIXER_CASE_H_
#define TESTS_CC_MIXER_CASE_H_

#include <string>
#include <vector>

#include "tests/cc/run_op.h"
#include "tests/cc/scan_case.h"

namespace keras_scan {

struct MixerCase {
  enum Kind { kLinear, kLowRank, kDelta, kSelective, kConvolution, kKinds };

  // A convolution's state has `keys` steps of `values` channels.
  struct Sizes {
    int64_t groups, heads, keys, values;
  };

  // Draws the values and the options. `padding` steps follow the last row.
  MixerCase(Random& random, int kind, Sizes sizes, const std::vector<int64_t>& lengths,
            int64_t padding = 0);

  // The results of both ops by name, or none if the device refuses the call.
  ByName<Reals> Run() const;

  void ExpectCorrect(Random& random) const;

  Kind kind;
  Sizes sizes;
  DataType type;
  bool reverse, padded;
  Reals splits, ids;
  ByName<Reals> operands;  // With dy and d_final_state.
  ByName<std::vector<int64_t>> shapes;

 private:
  ByName<Reals> Reference() const;
  Real Step(int64_t step, int64_t head, int64_t column, Reals& state) const;
  Real Loss() const;
};

}  // namespace keras_scan

#endif  // TESTS_CC_MIXER_CASE_H_
