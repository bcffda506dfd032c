#include "tests/cc/scan_case.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "gtest/gtest.h"
#include "tests/cc/run_op.h"

namespace keras_scan {
namespace {

constexpr Real kUnwritten = 77;

Reals DrawBoundaries(Random& random, Boundaries::Source source, const View& view, int64_t length) {
  const int64_t typical = OneOf<int64_t>(random, {2, 9, 70, length / 3 + 1, 2 * length + 1});
  Reals boundaries;
  if (source == Boundaries::kRowSplits) {
    boundaries = {0};
    while (boundaries.back() < length || Below(random, 3) == 0) {
      boundaries.push_back(std::min<Real>(boundaries.back() + Below(random, 2 * typical), length));
    }
  } else if (source == Boundaries::kSegmentIds) {
    for (int64_t id = 0; boundaries.size() < static_cast<size_t>(view.steps());) {
      if (Below(random, typical) == 0) id = Below(random, 5) - 2;
      boundaries.push_back(id);
    }
  }
  return boundaries;
}

Real Epsilon(DataType type) {
  constexpr Real kEpsilons[] = {0x1p-11L, 0x1p-8L, 0x1p-24L, 0x1p-53L, 0, 0};
  return kEpsilons[static_cast<int>(type)];
}

}  // namespace

ScanCase ScanCase::Draw(Random& random, CombinerKind combiner, DataType type, View view) {
  const bool recurs = combiner == CombinerKind::kRecurrence;
  ScanCase c;
  c.combiner = combiner;
  c.type = type;
  c.view = view;
  c.exclusive = !recurs && Below(random, 2);
  c.reverse = Below(random, 2);
  c.source = OneOf(random, {Boundaries::kLines, Boundaries::kRowSplits, Boundaries::kSegmentIds});
  c.index_type = OneOf(random, {DataType::kInt32, DataType::kInt64});
  if (Below(random, 6) == 0) c.live_length = Below(random, view.length + 1);
  c.boundaries = DrawBoundaries(random, c.source, view, c.live_length.value_or(view.length));
  c.skew = OneOf(random, {0, 0, 1, 3});
  c.in_place = !c.exclusive && Below(random, 2);

  // Scaled so that the first step still matters at the last, and nothing overflows 16 bits.
  const Real scale = 1 / std::sqrt(view.length + 1.0L);
  const auto draw = [&](int64_t count, auto value) {
    Reals values(count);
    for (Real& v : values) v = value(std::uniform_real_distribution<double>(-1, 1)(random));
    return Rounded(type, values);
  };
  const auto term = [&](Real u) { return IsInteger(type) ? std::round(100 * u) : scale * u; };
  const auto factor = [&](Real u) -> Real {
    if (Below(random, 2 * view.length + 1) == 0) return 0;
    return (Below(random, 4) ? 1 : -1) * (IsInteger(type) ? 1 : 1 + scale * u);
  };
  const auto tied = [&](Real u) { return std::round(u * OneOf(random, {3, 100})); };
  const bool orders = combiner == CombinerKind::kMax || combiner == CombinerKind::kMin;
  if (combiner == CombinerKind::kProduct) {
    c.x = draw(view.size(), factor);
  } else if (combiner == CombinerKind::kLogSumExp) {
    c.x = draw(view.size(), [](Real u) { return 6 * u; });
  } else {
    c.x = orders ? draw(view.size(), tied) : draw(view.size(), term);
  }
  c.dy = draw(view.size(), term);
  if (recurs) c.gates = draw(view.size(), factor);
  const int64_t rows = c.source == Boundaries::kRowSplits ? c.boundaries.size() - 1 : 1;
  if (Below(random, 3) >= (recurs ? 1 : 2)) {
    const int64_t states = view.outer * rows * view.inner;
    c.initial = orders ? draw(states, tied) : draw(states, factor);
  }
  return c;
}

ScanCase ScanCase::DrawWithOptions(Random& random, CombinerKind combiner, DataType type,
                                   View view) {
  ScanCase c = Draw(random, combiner, type, view);
  const bool orders = combiner == CombinerKind::kMax || combiner == CombinerKind::kMin;
  c.has_indices = orders && Below(random, 2);
  const auto widen = [&](Reals& values, DataType& of_values) {
    if (BytesOf(type) > 2 || Below(random, 2)) return;
    // An extremum's gradient compares x with a rounded y, so its state must not need the bits.
    for (Real& value : values) value = orders ? value : static_cast<float>(value * 0.9999L);
    of_values = DataType::kFloat32;
  };
  widen(c.initial, c.state_type);
  widen(c.gates, c.gate_type);
  if (combiner != CombinerKind::kRecurrence || Below(random, 3) == 0) return c;

  const auto or_1 = [&](int64_t size) { return Below(random, 2) ? size : 1; };
  c.gate_view = {or_1(view.outer), or_1(view.length), or_1(view.inner)};
  c.gates.resize(c.gate_view->size());
  if (c.gate_view->size() == view.size()) c.gate_view.reset();
  // One gate may serve every step, and must not make them grow.
  for (Real& gate : c.gates) gate = std::abs(gate) > 1 ? gate / 2 : gate;
  return c;
}

void ScanCase::DropBoundaries() {
  source = Boundaries::kLines;
  boundaries.clear();
  live_length.reset();
  if (!initial.empty()) initial.resize(view.outer * view.inner, 1);
}

int64_t ScanCase::GateOf(int64_t element) const {
  if (!gate_view) return element;
  const auto [outer, length, inner] = *gate_view;
  const int64_t step = element / view.inner;
  return (step / view.length % outer * length + step % view.length % length) * inner +
         element % view.inner % inner;
}

std::string ScanCase::Describe() const {
  std::ostringstream out;
  out << "combiner " << static_cast<int>(combiner) << ", type " << static_cast<int>(type) << ", ["
      << view.outer << ", " << view.length << ", " << view.inner << "], exclusive " << exclusive
      << ", reverse " << reverse << ", boundaries " << source << ", live "
      << live_length.value_or(-1) << ", initial " << initial.size() << ", skew " << skew
      << ", in place " << in_place << ", gates " << gates.size() << ", indices " << has_indices;
  return out.str();
}

ScanResults ScanCase::Run(bool must_be_refused) const {
  const auto array = [&](const Reals& values, DataType own = DataType::kOther) {
    return Array(own == DataType::kOther ? type : own, values, skew);
  };
  const auto blank = [&](const Reals& like, DataType own = DataType::kOther) {
    return Array(own == DataType::kOther ? type : own, like.size(), kUnwritten, skew);
  };
  Array x_in = array(x), dy_in = array(dy), y = blank(x), dx = blank(x);
  Array gates_in = array(gates, gate_type), d_gates = blank(gates, gate_type);
  Array initial_in = array(initial, state_type), d_initial = blank(initial, state_type);
  Array winners = blank(has_indices ? x : Reals(), DataType::kInt64);
  Array indices(index_type, boundaries), live(DataType::kInt32, {Real(live_length.value_or(0))});

  // The recurrence's b and h are a scan's x and y.
  const std::vector shape = {view.outer, view.length, view.inner};
  const View of_gates = gate_view.value_or(view);
  ByName<Buffer> operands = {{"x", x_in.As(shape)},
                             {"y", y.As(shape)},
                             {"dy", dy_in.As(shape)},
                             {"b", x_in.As(shape)},
                             {"h", y.As(shape)},
                             {"dh", dy_in.As(shape)},
                             {"a", gates_in.As({of_gates.outer, of_gates.length, of_gates.inner})}};
  const ByName<Array*> results = {{"y", &y},
                                  {"dx", &dx},
                                  {"h", &y},
                                  {"db", &dx},
                                  {"da", &d_gates},
                                  {"d_initial_state", &d_initial},
                                  {"indices", &winners}};
  const int64_t splits = boundaries.size();
  if (source == Boundaries::kRowSplits) operands["row_splits"] = indices.As({splits});
  if (source == Boundaries::kSegmentIds)
    operands["segment_ids"] = indices.As({view.outer, view.length});
  if (live_length) operands["live_length"] = live.As({});
  if (!initial.empty()) {
    operands["initial_state"] = source == Boundaries::kRowSplits
                                    ? initial_in.As({view.outer, splits - 1, view.inner})
                                    : initial_in.As({view.outer, view.inner});
  }

  const std::string names[] = {"sum", "prod", "max", "min", "logsumexp", ""};
  const ByName<Attribute::Value> attributes = {{"axis", int64_t{1}},
                                               {"reverse", reverse},
                                               {"exclusive", exclusive},
                                               {"combiner", names[static_cast<int>(combiner)]}};
  const bool recurs = combiner == CombinerKind::kRecurrence;
  const bool is_wider = gate_type != DataType::kOther || state_type != DataType::kOther;
  const std::string op = recurs ? "LinearRecurrence" : "Scan";
  const std::string version = gate_view || is_wider || (!recurs && !initial.empty()) ? "V2" : "";
  const auto run = [&](const std::string& name) {
    EXPECT_EQ(RunOp(name, attributes, operands, results, in_place).has_value(), must_be_refused);
  };
  run(has_indices ? "IndexedScan" : op + version);
  if (IsInteger(type)) return {y.values(), {}, {}, {}, winners.values()};
  run(op + "Grad" + version);
  return {y.values(), dx.values(), d_gates.values(), d_initial.values(), winners.values()};
}

void ScanCase::ExpectCorrect() const {
  SCOPED_TRACE(Describe());
  const ScanResults actual = Run(), expected = Reference(), scale = Reference(true);
  // A few roundings to the element type, and a random walk of those of the arithmetic.
  const Real arithmetic = std::min(Epsilon(type), Epsilon(DataType::kFloat32));
  const Real relative = 4 * Epsilon(type) + (32 + 4 * std::sqrt(view.length)) * arithmetic;
  const Real underflow = type == DataType::kFloat16 ? 0x1p-22L : 0x1p-120L;
  const auto expect = [&](const char* name, Reals ScanResults::* field, bool has_steps,
                          int64_t terms = 1) {
    const Real floor = terms * underflow;
    for (size_t i = 0; i < (actual.*field).size(); ++i) {
      if (has_steps && live_length &&
          static_cast<int64_t>(i) / view.inner % view.length >= *live_length)
        continue;
      const Real got = (actual.*field)[i], wanted = (expected.*field)[i];
      const Real allowed =
          field == &ScanResults::indices ? 0 : relative * (scale.*field)[i] + floor;
      if (got == wanted || std::abs(got - wanted) <= allowed) continue;
      FAIL() << name << "[" << i << "] is " << got << ", not " << wanted;
    }
  };
  expect("y", &ScanResults::y, true);
  expect("dx", &ScanResults::dx, true);
  expect("d_gates", &ScanResults::d_gates, !gate_view,
         view.size() / std::max<int64_t>(gates.size(), 1));
  expect("indices", &ScanResults::indices, true);
  expect("d_initial", &ScanResults::d_initial, false);
}

}  // namespace keras_scan
