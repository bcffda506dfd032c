// The shape of a scan: a view [outer, length, inner], cut into segments along its length.

#ifndef CC_CORE_SEGMENTS_H_
#define CC_CORE_SEGMENTS_H_

#include <cstdint>

#include "cc/core/portability.h"

namespace keras_scan {

// A tensor around one axis. A *line* is one outer index, and a *step* is `inner` adjacent elements.
// Steps are numbered through all the lines, from 0 to steps().
struct View {
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;

  KS_INLINE int64_t steps() const { return outer * length; }
  KS_INLINE int64_t size() const { return steps() * inner; }
};

// An array of int32 or int64.
struct IndexArray {
  const void* data = nullptr;
  int64_t size = 0;
  bool is_64_bit = true;

  KS_INLINE int64_t operator[](int64_t i) const {
    return is_64_bit ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
};

// The same as a result.
struct MutableIndexArray {
  void* data = nullptr;
  bool is_64_bit = true;

  KS_INLINE void Set(int64_t i, int64_t value) const {
    if (is_64_bit) static_cast<int64_t*>(data)[i] = value;
    if (!is_64_bit) static_cast<int32_t*>(data)[i] = value;
  }
};

// Where a scan restarts. The ends of a line are always boundaries.
struct Boundaries {
  enum Source {
    kLines,
    kRowSplits,   // [rows + 1] positions, the same for every line.
    kSegmentIds,  // [outer, length] ids; a boundary lies between neighbours that differ.
  };

  Source source = kLines;
  IndexArray values;
  // XLA pads a dynamic axis to its bound. If set, only this many steps of each line are real.
  const int32_t* live_length = nullptr;

  KS_INLINE int64_t LiveLength(const View& view) const {
    if (live_length == nullptr || *live_length > view.length) return view.length;
    return *live_length < 0 ? 0 : *live_length;
  }

  // How many initial states a line has.
  KS_INLINE int64_t rows() const { return source == kRowSplits ? values.size - 1 : 1; }

  // The row that holds a position of a line. In [0, rows()) even if the splits are invalid.
  KS_INLINE int64_t RowAt(int64_t position) const {
    int64_t low = 0;
    for (int64_t high = rows(); high - low > 1;) {
      const int64_t middle = low + (high - low) / 2;
      (values[middle] <= position ? low : high) = middle;
    }
    return low;
  }

  // Whether a boundary lies between a position of a line and the one below, which must exist.
  KS_INLINE bool LiesBelow(int64_t step, int64_t position) const {
    if (source == kSegmentIds) return values[step] != values[step - 1];
    return source == kRowSplits && values[RowAt(position)] == position;
  }

  // A position of a line, counted from the start of its row. Unsigned, as splits may be invalid.
  KS_INLINE uint64_t InRow(int64_t position) const {
    return static_cast<uint64_t>(position) - (source == kRowSplits ? values[RowAt(position)] : 0);
  }
};

}  // namespace keras_scan

#endif  // CC_CORE_SEGMENTS_H_
