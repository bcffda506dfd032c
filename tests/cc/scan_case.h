// A scan to test: its inputs, how to run it, and what plain loops in long double give.

#ifndef TESTS_CC_SCAN_CASE_H_
#define TESTS_CC_SCAN_CASE_H_

#include <optional>
#include <random>
#include <string>

#include "cc/core/call.h"
#include "tests/cc/array.h"

namespace keras_scan {

// The Scan op's combiners, and the linear recurrence.
enum class CombinerKind { kSum, kProduct, kMax, kMin, kLogSumExp, kRecurrence };

using Random = std::mt19937_64;

inline int64_t Below(Random& random, int64_t bound) { return random() % bound; }

template <class T>
T OneOf(Random& random, std::initializer_list<T> options) {
  return options.begin()[Below(random, options.size())];
}

// Values that float32 holds exactly.
inline Reals UniformReals(Random& random, int64_t count, Real low, Real high) {
  Reals values(count);
  for (Real& x : values) x = static_cast<float>(low + (high - low) * Below(random, 10'001) / 1e4);
  return values;
}

struct ScanResults {
  Reals y, dx, d_gates, d_initial, indices;
};

struct ScanCase {
  CombinerKind combiner = CombinerKind::kSum;
  DataType type = DataType::kFloat32;
  View view;
  bool exclusive = false, reverse = false;
  Boundaries::Source source = Boundaries::kLines;
  DataType index_type = DataType::kInt64;
  Reals boundaries;
  std::optional<int32_t> live_length;
  int skew = 0;
  bool in_place = false;
  Reals x, gates, initial, dy;
  bool has_indices = false;
  DataType gate_type = DataType::kOther, state_type = DataType::kOther;  // By default, `type`.
  std::optional<View> gate_view;  // If some of the gates' sizes are 1 instead.

  // Where the gate of an element is.
  int64_t GateOf(int64_t element) const;

  // Draws the direction, boundaries, alignment and values.
  static ScanCase Draw(Random& random, CombinerKind combiner, DataType type, View view);

  // The same, with gates that broadcast, wider gates and states, and indices, where each applies.
  static ScanCase DrawWithOptions(Random& random, CombinerKind combiner, DataType type, View view);

  // Makes each line one segment of its whole length.
  void DropBoundaries();

  std::string Describe() const;

  // On the device. Gradients too, for floats, from the device's own y.
  ScanResults Run(bool must_be_refused = false) const;

  // With `magnitudes`, the same computation on absolute values: the scale of its rounding errors.
  ScanResults Reference(bool magnitudes = false) const;

  // Runs, and fails the test at the first value that is off.
  void ExpectCorrect() const;
};

}  // namespace keras_scan

#endif  // TESTS_CC_SCAN_CASE_H_
