// Each scan as a plain loop over one channel of one segment, differentiated step by step.

#include <cmath>

#include "tests/cc/scan_case.h"

namespace keras_scan {
namespace {

// A step's result, and its derivatives for the state before and for the step's input.
struct Step {
  Real state, by_state, by_input;
};

Step Advance(CombinerKind combiner, Real state, Real x, Real gate) {
  switch (combiner) {
    case CombinerKind::kSum:
      return {state + x, 1, 1};
    case CombinerKind::kProduct:
      return {state * x, x, state};
    case CombinerKind::kMax:
      return x >= state ? Step{x, 0, 1} : Step{state, 1, 0};
    case CombinerKind::kMin:
      return x <= state ? Step{x, 0, 1} : Step{state, 1, 0};
    case CombinerKind::kLogSumExp: {
      const Real before = std::exp(state), term = std::exp(x), sum = before + term;
      return {std::log(sum), before / sum, term / sum};
    }
    default:
      return {gate * state + x, gate, 1};
  }
}

Real Identity(CombinerKind combiner, DataType type) {
  const Reals identities = {0, 1, -INFINITY, INFINITY, -INFINITY, 0};
  return Rounded(type, identities)[static_cast<int>(combiner)];
}

// One channel of one segment, in the order scanned.
struct Elements {
  int64_t first, stride, count;
  int64_t origin;  // The step that indices count from.

  int64_t operator[](int64_t k) const { return first + k * stride; }
};

// `state_index` is -1 if no state enters.
void ScanSegment(const ScanCase& c, Elements elements, int64_t state_index, Real identity,
                 bool magnitudes, ScanResults& out) {
  const auto term = [&](Real value) { return magnitudes ? std::abs(value) : value; };
  const bool is_polynomial = c.combiner <= CombinerKind::kProduct || !c.gates.empty();
  const auto input = [&](Real value) { return is_polynomial ? term(value) : value; };
  const Real start = state_index < 0 ? identity : input(c.initial[state_index]);
  Real state = start, winner = -1;
  static std::vector<Step> steps;  // Under ASan, allocating would cost more than the arithmetic.
  steps.clear();
  for (int64_t k = 0; k < elements.count; ++k) {
    const int64_t i = elements[k];
    const Real x = input(c.x[i]);
    steps.push_back(
        Advance(c.combiner, state, x, c.gates.empty() ? 0 : term(c.gates[c.GateOf(i)])));
    if (c.has_indices) {
      const Real before = winner;
      if (steps.back().by_input == 1) winner = i / c.view.inner - elements.origin;
      out.indices[i] = c.exclusive ? before : winner;
    }
    out.y[i] = term(c.exclusive ? state : steps.back().state);
    // A logarithm's error is absolute. The others without arithmetic have none.
    if (magnitudes && !is_polynomial) {
      out.y[i] =
          c.combiner == CombinerKind::kLogSumExp && std::isfinite(out.y[i]) ? out.y[i] + 6 : 0;
    }
    state = steps.back().state;
  }
  Real adjoint = 0;
  for (int64_t k = elements.count; k-- > 0;) {
    const int64_t i = elements[k];
    if (!c.exclusive) adjoint += term(c.dy[i]);
    out.dx[i] = adjoint * steps[k].by_input;
    if (!c.gates.empty())
      out.d_gates[c.GateOf(i)] += adjoint * (k == 0 ? start : steps[k - 1].state);
    adjoint *= steps[k].by_state;
    if (c.exclusive) adjoint += term(c.dy[i]);
  }
  if (state_index >= 0 && elements.count > 0) out.d_initial[state_index] = adjoint;
}

// The positions at which a line's segments start, and its end.
Reals SplitsOf(const ScanCase& c, int64_t line) {
  if (c.source == Boundaries::kRowSplits) return c.boundaries;
  const int64_t length = c.live_length.value_or(c.view.length);
  Reals splits = {0};
  for (int64_t t = 1; t < length && c.source == Boundaries::kSegmentIds; ++t) {
    const int64_t step = line * c.view.length + t;
    if (c.boundaries[step] != c.boundaries[step - 1]) splits.push_back(t);
  }
  splits.push_back(length);
  return splits;
}

}  // namespace

ScanResults ScanCase::Reference(bool magnitudes) const {
  ScanResults out{Reals(x.size()), Reals(x.size()), Reals(gates.size()), Reals(initial.size()),
                  Reals(has_indices ? x.size() : 0)};
  const Real identity = Identity(combiner, type);
  for (int64_t line = 0; line < view.outer; ++line) {
    const Reals splits = SplitsOf(*this, line);
    const int64_t segments = splits.size() - 1;
    for (int64_t segment = 0; segment < segments; ++segment) {
      int64_t row = segment == (reverse ? segments - 1 : 0) ? line : -1;
      if (source == Boundaries::kRowSplits) row = line * segments + segment;
      const int64_t begin = splits[segment], end = splits[segment + 1];
      const int64_t first_step = reverse ? end - 1 : begin;
      for (int64_t channel = 0; channel < view.inner; ++channel) {
        const Elements elements{
            (line * view.length + first_step) * view.inner + channel,
            reverse ? -view.inner : view.inner, end - begin,
            line * view.length + (source == Boundaries::kRowSplits ? begin : 0)};
        const int64_t state_index = initial.empty() || row < 0 ? -1 : row * view.inner + channel;
        ScanSegment(*this, elements, state_index, identity, magnitudes, out);
      }
    }
  }
  return out;
}

}  // namespace keras_scan
