// Lists the segments in a range of steps, from any source of boundaries.

#ifndef CC_CPU_TASK_SEGMENTS_H_
#define CC_CPU_TASK_SEGMENTS_H_

#include <algorithm>
#include <cstdint>

#include "cc/core/segments.h"

namespace keras_scan::cpu {

// Positions [begin, end) of a line.
struct Segment {
  int64_t line, row, begin, end;
};

namespace internal {

// A skipped step moves a segment's end by one, so two steps show whether it crosses the range.
inline constexpr int64_t kLookAround = 2;

template <class Index, class Visitor>
KS_INLINE void VisitRows(const Boundaries& boundaries, int64_t line, int64_t low, int64_t high,
                         Visitor& visit) {
  const auto* splits = static_cast<const Index*>(boundaries.values.data);
  for (int64_t row = boundaries.RowAt(low); splits[row] < high; ++row) {
    if (splits[row] < splits[row + 1]) visit(Segment{line, row, splits[row], splits[row + 1]});
  }
}

template <class Index, class Visitor>
KS_INLINE void VisitRuns(const Index* ids, int64_t length, int64_t line, int64_t low, int64_t high,
                         Visitor& visit) {
  int64_t begin = low;
  while (begin > std::max<int64_t>(low - kLookAround, 0) && ids[begin - 1] == ids[low]) --begin;
  const Index* limit = ids + std::min(high + kLookAround, length);
  while (begin < high) {
    const auto differs = [id = ids[begin]](Index other) { return other != id; };
    const int64_t end = std::find_if(ids + begin + 1, limit, differs) - ids;
    visit(Segment{line, 0, begin, end});
    begin = end;
  }
}

template <class Index, class Visitor>
KS_INLINE void VisitLines(const View& view, const Boundaries& boundaries, int64_t low_step,
                          int64_t high_step, Visitor& visit) {
  const int64_t length = boundaries.LiveLength(view);
  for (int64_t line = low_step / view.length; line * view.length < high_step; ++line) {
    const int64_t low = std::max<int64_t>(low_step - line * view.length, 0);
    const int64_t high = std::min(high_step - line * view.length, length);
    if (low >= high) continue;
    if (boundaries.source == Boundaries::kLines) {
      visit(Segment{line, 0, 0, length});
    } else if (boundaries.source == Boundaries::kRowSplits) {
      VisitRows<Index>(boundaries, line, low, high, visit);
    } else {
      const Index* ids = static_cast<const Index*>(boundaries.values.data) + line * view.length;
      VisitRuns(ids, length, line, low, high, visit);
    }
  }
}

}  // namespace internal

// Calls visit(segment) for each non-empty segment that overlaps the steps [low, high). An end that
// lies over two steps outside the range may be reported nearer. Row splits must be valid.
template <class Visitor>
KS_INLINE void ForEachSegment(const View& view, const Boundaries& boundaries, int64_t low,
                              int64_t high, Visitor visit) {
  if (boundaries.values.is_64_bit) {
    internal::VisitLines<int64_t>(view, boundaries, low, high, visit);
  } else {
    internal::VisitLines<int32_t>(view, boundaries, low, high, visit);
  }
}

}  // namespace keras_scan::cpu

#endif  // CC_CPU_TASK_SEGMENTS_H_
