#include "cc/cpu/task_head_flags.h"

#include "cc/core/types.h"
#include "cc/cpu/task_segments.h"

namespace keras_scan::cpu {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Words are read and packed by the byte.");

namespace {

// A boundary is named by the step just above it in memory. These two give those in [begin, end).
template <class Index, class Visitor>
void ForEachSplit(const Route& route, int64_t begin, int64_t end, Visitor visit) {
  const auto* first = static_cast<const Index*>(route.boundaries.values.data);
  const Index* last = first + route.boundaries.values.size;
  const int64_t length = route.view.length;
  for (int64_t line = begin / length * length; line < end; line += length) {
    const Index* split = std::lower_bound(first, last, begin - line);
    const Index* limit = std::lower_bound(split, last, end - line);
#pragma GCC unroll 4
    for (; split < limit; ++split) visit(line + *split);
  }
}

template <class Index>
void FlagChanges(const Route& route, int64_t begin, int64_t end, uint8_t* flags) {
  const auto* ids = static_cast<const Index*>(route.boundaries.values.data);
  int64_t step = std::max<int64_t>(begin, 1);
  uint8_t block[16];  // The compiler makes vectors of a fixed count that nothing aliases.
  for (end = std::min(end, route.view.steps()); step + 16 <= end; step += 16) {
    for (int i = 0; i < 16; ++i) block[i] = ids[step + i] != ids[step + i - 1];
    std::memcpy(flags + (step - begin), block, 16);
  }
  for (; step < end; ++step) flags[step - begin] = ids[step] != ids[step - 1];
}

// Makes a bit of each byte, which is 0 or 1. One multiplication gathers eight, in either order.
void PackBytes(const uint8_t* bytes, int64_t count, bool reverse, uint64_t* words) {
  const uint64_t gather = reverse ? 0x8040201008040201 : 0x0102040810204080;
  const int64_t stride = reverse ? -8 : 8;
  int64_t from = reverse ? count - 8 : 0;
  for (int64_t i = 0; i < count / 64; ++i) {
    uint64_t word = 0;
    KS_UNROLL for (int shift = 0; shift < 64; shift += 8, from += stride) {
      uint64_t eight;
      std::memcpy(&eight, bytes + from, 8);
      word |= eight * gather >> 56 << shift;
    }
    words[i] = word;
  }
}

}  // namespace

template <class Index>
void HeadFlags::MarkBoundaries(const Route& route) {
  const int64_t length = route.view.length, live = route.boundaries.LiveLength(route.view);
  const int64_t words = steps_ / 64 + 3;
  std::fill_n(restarts_.words, words, 0);
  // The step that a boundary opens lies above it in memory, or below it in reverse.
  const int64_t origin = first_in_memory_ + route.reverse, direction = route.reverse ? -1 : 1;
  // From the boundary before step -1 to the one after the last step, where the tensor has them.
  const int64_t lowest = route.reverse ? origin - steps_ : origin - 1;
  const int64_t begin = std::max<int64_t>(lowest, 0);
  const int64_t end = std::min(lowest + steps_ + 1, route.view.steps()) + 1;
  const auto mark = [=](int64_t boundary) { restarts_.Set((boundary - origin) * direction); };

  const Boundaries::Source source = route.boundaries.source;
  if (source == Boundaries::kRowSplits && route.boundaries.rows() < length / kStepsInAShortRow) {
    ForEachSplit<Index>(route, begin, end, mark);
  } else if (source != Boundaries::kLines) {
    // Short rows would wait for each other's bits to be stored, so their boundaries are bytes at
    // first.
    const int64_t count = 64 * (words - 1);
    std::fill_n(bytes_, count, 0);
    const int64_t below = route.reverse ? count - Bits::kMargin - steps_ : Bits::kMargin;
    uint8_t* const flags = bytes_ + below - 1 + (begin - lowest);
    if (source == Boundaries::kSegmentIds) {
      FlagChanges<Index>(route, begin, end, flags);
    } else {
      ForEachSplit<Index>(route, begin, end,
                          [=](int64_t boundary) { flags[boundary - begin] = 1; });
    }
    PackBytes(bytes_, count, route.reverse, restarts_.words);
  }
  // The ends of lines. XLA's padding is walked as a segment of its own.
  for (const int64_t position : {int64_t{0}, live}) {
    if (position == length) break;
    const int64_t first = RoundUp(std::max<int64_t>(begin - position, 0), length) + position;
    for (int64_t boundary = first; boundary < end; boundary += length) mark(boundary);
  }
  if (!route.skips_first) return;
  std::copy_n(restarts_.words, words, skipped_.words);
  for (int64_t i = 1; i < words; ++i) {
    restarts_.words[i] |= skipped_.words[i] << 1 | skipped_.words[i - 1] >> 63;
  }
}

void HeadFlags::Draw(const Route& route, int64_t low, int64_t high, bool holds_positions) {
  steps_ = high - low;
  first_in_memory_ = route.reverse ? high - 1 : low;
  route.boundaries.values.is_64_bit ? MarkBoundaries<int64_t>(route)
                                    : MarkBoundaries<int32_t>(route);
  stops_.clear();
  if (holds_positions || route.state_end != Route::kNoState) StopAtRows(route, low, high);
  StopAtEdges(route);
}

int64_t HeadFlags::PositionOf(const Route& route, int64_t step) const {
  const int64_t in_memory = first_in_memory_ + (route.reverse ? -step : step);
  return route.boundaries.InRow(in_memory % route.view.length);
}

void HeadFlags::StopAtRows(const Route& route, int64_t low, int64_t high) {
  // A stop may belong to a row whose skipped step lies just outside the range.
  low = std::max<int64_t>(low - 1, 0);
  high = std::min(high + 1, route.view.steps());
  Boundaries rows = route.boundaries;
  if (rows.source == Boundaries::kSegmentIds) rows.source = Boundaries::kLines;
  const bool has_states = route.state_end != Route::kNoState;
  const bool at_low_end = has_states ? route.state_is_at_low_end() : !route.reverse;
  const bool follows_skipped = route.skips_first && route.state_end == Route::kStateAtFirst;
  ForEachSegment(route.view, rows, low, high, [&](Segment row) KS_INLINE_LAMBDA {
    const int64_t state = has_states ? (row.line * rows.rows() + row.row) * route.view.inner : -1;
    const auto stop_at = [&](int64_t position, bool unless_skipped) KS_INLINE_LAMBDA {
      const int64_t step = StepOf(route, row.line * route.view.length + position);
      if (step < 0 || step >= steps_ || (unless_skipped && IsSkipped(step))) return;
      // push_back would copy it through the stack, and wait for that.
      stops_.emplace_back() = {step, position - row.begin, state, RestartsFrom(step)};
    };
    // A skipped step shares its state with the next one, if their segment goes on.
    if (follows_skipped && !at_low_end) stop_at(row.end - 2, true);
    stop_at(at_low_end ? row.begin : row.end - 1, false);
    if (follows_skipped && at_low_end) stop_at(row.begin + 1, true);
  });
  if (route.reverse) std::reverse(stops_.begin(), stops_.end());
}

// A pass reads up to two steps back, and one step on.
void HeadFlags::StopAtEdges(const Route& route) {
  const int64_t walked_before = route.StepInMemory(first_in_memory_);
  for (const int64_t edge : {int64_t{0}, int64_t{1}, route.view.steps() - 1}) {
    const int64_t step = edge - walked_before;
    if (step < 0 || step >= steps_) continue;
    const auto place = std::partition_point(stops_.begin(), stops_.end(),
                                            [step](const Stop& stop) { return stop.step < step; });
    if (place != stops_.end() && place->step == step) continue;
    stops_.insert(place, {step, PositionOf(route, step), -1, RestartsFrom(step)});
  }
}

}  // namespace keras_scan::cpu
