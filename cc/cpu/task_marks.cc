#include "cc/cpu/task_marks.h"

#include "cc/cpu/task_segments.h"

namespace keras_scan::cpu {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Bits::From reads words by the byte.");

void Marks::Draw(const Route& route, int64_t low, int64_t high, bool holds_positions) {
  steps_ = high - low;
  first_in_memory_ = route.reverse ? high - 1 : low;
  // A border next to the range decides whether the step at that end is a first or a last.
  low = std::max<int64_t>(low - 1, 0);
  high = std::min(high + 2, route.view.steps());
  MarkBorders(route, low, high);
  stops_.clear();
  if (holds_positions || route.state_end != Route::kNoState) StopAtRows(route, low, high);
  StopAtEdges(route);
}

int64_t Marks::PositionOf(const Route& route, int64_t step) const {
  const int64_t in_memory = first_in_memory_ + (route.reverse ? -step : step);
  return route.borders.InRow(in_memory % route.view.length);
}

void Marks::MarkBorders(const Route& route, int64_t low, int64_t high) {
  const int64_t length = route.view.length, words = steps_ / 64 + 3;
  std::fill_n(restarts_.words, words, 0);
  // The step that a border opens lies above it in memory, or below it in reverse.
  const int64_t origin = first_in_memory_ + route.reverse, direction = route.reverse ? -1 : 1;
  const auto mark_below = [&, steps = steps_](int64_t in_memory, auto add) KS_INLINE_LAMBDA {
    const uint64_t after = (in_memory - origin) * direction + 1;  // The step's successor.
    if (after > static_cast<uint64_t>(steps + 1)) return;
    add(restarts_.words[(after + Bits::kMargin - 1) >> 6], uint64_t{1} << ((after - 1) & 63));
  };
  // Segments come in order, so their word can stay in a register. Tiny ones would wait for memory.
  uint64_t *latest = nullptr, bits = 0;
  ForEachSegment(route.view, route.borders, low, high, [&](Segment segment) KS_INLINE_LAMBDA {
    mark_below(segment.line * length + segment.begin,
               [&](uint64_t& word, uint64_t bit) KS_INLINE_LAMBDA {
                 word = bits = (bits & -uint64_t{&word == latest}) | bit;
                 latest = &word;
               });
  });
  const auto add = [](uint64_t& word, uint64_t bit) { word |= bit; };
  mark_below(route.view.steps(), add);
  // XLA's padding is walked as a segment of its own.
  if (const int64_t live = route.borders.LiveLength(route.view); live < length) {
    for (int64_t line = low / length; line * length < high; ++line)
      mark_below(line * length + live, add);
  }
  if (!route.skips_first) return;
  std::copy_n(restarts_.words, words, skipped_.words);
  for (int64_t i = 1; i < words; ++i) {
    restarts_.words[i] |= skipped_.words[i] << 1 | skipped_.words[i - 1] >> 63;
  }
}

void Marks::StopAtRows(const Route& route, int64_t low, int64_t high) {
  Borders rows = route.borders;
  if (rows.source == Borders::kSegmentIds) rows.source = Borders::kLines;
  const bool has_states = route.state_end != Route::kNoState;
  const bool at_low_end = has_states ? route.state_is_at_low_end() : !route.reverse;
  const bool follows_skipped = route.skips_first && route.state_end == Route::kStateAtFirst;
  ForEachSegment(route.view, rows, low, high, [&](Segment row) KS_INLINE_LAMBDA {
    const int64_t state = has_states ? (row.line * rows.rows() + row.row) * route.view.inner : -1;
    const auto stop_at = [&](int64_t position, bool unless_skipped) KS_INLINE_LAMBDA {
      const int64_t step = StepOf(route, row.line * route.view.length + position);
      if (step < 0 || step >= steps_ || (unless_skipped && IsSkipped(step))) return;
      stops_.emplace_back() = {step, position - row.begin, state,
                               RestartsFrom(step)};  // push_back's copy would stall.
    };
    // A skipped step shares its state with the next one, if their segment goes on.
    if (follows_skipped && !at_low_end) stop_at(row.end - 2, true);
    stop_at(at_low_end ? row.begin : row.end - 1, false);
    if (follows_skipped && at_low_end) stop_at(row.begin + 1, true);
  });
  if (route.reverse) std::reverse(stops_.begin(), stops_.end());
}

// A pass reads up to two steps back, and one step on.
void Marks::StopAtEdges(const Route& route) {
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
