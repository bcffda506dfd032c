// What a device is asked to compute: sizes, flags and raw pointers, all checked beforehand.

#ifndef CC_CORE_CALL_H_
#define CC_CORE_CALL_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "cc/core/segments.h"
#include "cc/core/types.h"

namespace keras_scan {

// A message for the user, or nothing on success.
using Error = std::optional<std::string>;

enum class CombinerKind { kSum, kProduct, kMax, kMin, kLogSumExp, kRecurrence };

// A scan, a recurrence, or the gradient of either. Unused pointers are null.
struct ScanCall {
  CombinerKind combiner = CombinerKind::kSum;
  bool gradient = false;
  bool exclusive = false;
  bool reverse = false;  // Of the forward scan, in a gradient too.
  DataType type = DataType::kFloat32;
  View view;
  Borders borders;

  const void* x = nullptr;        // The recurrence's b.
  const void* gates = nullptr;    // The recurrence's a.
  const void* initial = nullptr;  // [outer, borders.rows(), inner]
  const void* y = nullptr;        // The forward result, for a gradient.
  const void* dy = nullptr;

  void* result = nullptr;  // y, or dx. Unless exclusive, it may be the buffer of x, or of dy.
  void* d_gates = nullptr;
  void* d_initial = nullptr;
  int element_bytes = 4;

  size_t initial_bytes() const { return view.outer * borders.rows() * view.inner * element_bytes; }

  // The size of the summaries that this call's passes join.
  int summary_fields() const {
    return combiner >= CombinerKind::kLogSumExp || (gradient && combiner != CombinerKind::kSum) ? 2
                                                                                                : 1;
  }
  int summary_bytes() const { return summary_fields() * (element_bytes == 2 ? 4 : 8); }

  // Logsumexp's gradient keeps two values an element between its passes, at the workspace's start.
  size_t scratch_bytes() const {
    if (!gradient || combiner != CombinerKind::kLogSumExp) return 0;
    return 2 * RoundUp<size_t>(view.size() * (element_bytes == 8 ? 8 : 4), 64);
  }
};

// y[o, k, i] = x[o, indices[k], i], or its gradient, which sums dy into the shape of x.
struct SelectCall {
  bool gradient = false;
  DataType type = DataType::kFloat32;  // Only a gradient computes; a selection moves bytes.
  int element_bytes = 4;
  View view;  // Of x: `length` counts its channels.
  IndexArray indices;

  const void* input = nullptr;
  void* result = nullptr;

  KS_INLINE int64_t input_channels() const { return gradient ? indices.size : view.length; }
  KS_INLINE int64_t result_channels() const { return gradient ? view.length : indices.size; }
  KS_INLINE int64_t result_size() const { return view.outer * result_channels() * view.inner; }

  // The channel that indices[k] names, or -1 if it is out of range.
  KS_INLINE int64_t Channel(int64_t k) const {
    const int64_t index = indices[k];
    if (index < -view.length || index >= view.length) return -1;
    return index < 0 ? index + view.length : index;
  }
};

using Call = std::variant<ScanCall, SelectCall>;

}  // namespace keras_scan

#endif  // CC_CORE_CALL_H_
