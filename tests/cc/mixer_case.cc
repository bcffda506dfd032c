#include "tests/cc/mixer_case.h"

#include <cmath>
#include <deque>
#include <functional>

namespace keras_scan {
namespace {

constexpr const char* kOps[] = {"MatrixRecurrence", "MatrixRecurrence", "DeltaRule",
                                "SelectiveScan", "CausalConv"};

}  // namespace

MixerCase::MixerCase(Random& random, int number, Sizes given, const std::vector<int64_t>& lengths,
                     int64_t padding)
    : kind(static_cast<Kind>(number % kKinds)),
      sizes(kind < kSelective ? given : Sizes{1, 1, given.keys, given.values}),
      type(OneOf(random, {DataType::kFloat32, DataType::kFloat64})),
      reverse(Below(random, 2)),
      padded(padding > 0),
      splits{0} {
  for (const int64_t length : lengths) splits.push_back(splits.back() + length);
  const int64_t rows = lengths.size(), steps = splits.back() + padding;
  for (int64_t i = 0, gap = OneOf(random, {0, 3, 50}); gap > 0 && i < steps; ++i) {
    ids.push_back((i > 0 ? ids.back() : 0) + (Below(random, gap) == 0));
  }

  const auto [groups, heads, keys, values] = sizes;
  const auto add = [&](std::string_view name, std::vector<int64_t> shape, Real low, Real high) {
    const int64_t count = Buffer{shape}.size();
    operands[name] = UniformReals(random, count, low, high);
    shapes[name] = shape;
  };
  const Real unit = 1 / std::sqrt(Real(keys + 1));
  std::vector<int64_t> of_keys{steps, keys}, of_values{steps, values}, state{rows, keys, values};
  if (kind < kSelective) {
    of_keys = {steps, groups, keys}, of_values = {steps, groups, heads, values};
    state = {rows, groups, heads, keys, values};
    add("decay", {steps, groups, heads, Below(random, 2) ? keys : 1}, 0.7, 1);
  }
  if (kind == kConvolution) {
    add("x", of_values, -1, 1), add("kernel", {keys + 1, values}, -1, 1),
        add("bias", {values}, -1, 1);
  } else {
    add("q", of_keys, -unit, unit), add("k", of_keys, -unit, unit), add("v", of_values, -1, 1);
  }
  if (kind == kLowRank) add("a", of_keys, -unit / 2, unit / 2), add("b", of_keys, -unit, unit);
  if (kind == kDelta) add("beta", {steps, groups, heads}, 0, 2);
  if (kind == kSelective) add("delta", of_values, 0, 1), add("rates", {keys, values}, -1, 0);
  add("initial_state", state, -1, 1), add("dy", of_values, -1, 1),
      add("d_final_state", state, -1, 1);
}

// Advances one column of a head's state, and gives its output. `head` counts through all groups.
Real MixerCase::Step(int64_t step, int64_t head, int64_t column, Reals& state) const {
  const auto [groups, heads, keys, values] = sizes;
  const int64_t of_head = step * groups * heads + head, of_value = of_head * values + column;
  const auto of_keys = [&](const char* name) {
    const auto first = operands.at(name).begin() + of_head / sizes.heads * sizes.keys;
    return Reals(first, first + sizes.keys);
  };
  if (kind == kConvolution) {
    state.push_back(operands.at("x")[of_value]);
    Real y = operands.at("bias")[column];
    for (int64_t i = 0; i <= keys; ++i) y += operands.at("kernel")[i * values + column] * state[i];
    state.erase(state.begin());
    return y;
  }
  const Real recalled = kind == kLowRank ? Dot(of_keys("a"), state) : 0;
  Real value = operands.at("v")[of_value];
  const Reals& decays = operands.at(kind == kSelective ? "rates" : "decay");
  const Real delta = kind == kSelective ? operands.at("delta")[of_value] : 1;
  const int64_t count = kind == kSelective ? 0 : shapes.at("decay").back();
  for (int64_t i = 0; i < keys; ++i) {
    state[i] *= kind == kSelective ? std::exp(delta * decays[i * values + column])
                                   : decays[of_head * count + i % count];
  }
  const Reals k = of_keys("k"), b = kind == kLowRank ? of_keys("b") : Reals(keys);
  if (kind == kDelta) value = operands.at("beta")[of_head] * (value - Dot(k, state));
  for (int64_t i = 0; i < keys; ++i) state[i] += k[i] * delta * value + b[i] * recalled;
  return Dot(of_keys("q"), state);
}

ByName<Reals> MixerCase::Reference() const {
  const int64_t heads = sizes.groups * sizes.heads, keys = sizes.keys, values = sizes.values;
  Reals y(operands.at("dy").size()), final_state = operands.at("initial_state");
  for (int64_t line = 0; line < static_cast<int64_t>(splits.size() - 1) * heads * values; ++line) {
    const int64_t column = line % values, head = line / values % heads, row = line / values / heads;
    const auto entry = [&](int64_t i) -> Real& {
      return final_state[(line / values * keys + i) * values + column];
    };
    Reals state(keys);
    for (int64_t i = 0; i < keys; ++i) state[i] = entry(i);
    for (int64_t time = 0; time < splits[row + 1] - splits[row]; ++time) {
      const int64_t step = reverse ? splits[row + 1] - 1 - time : splits[row] + time;
      if (time > 0 && !ids.empty() && ids[step] != ids[reverse ? step + 1 : step - 1])
        state = Reals(keys);
      y[(step * heads + head) * values + column] = Step(step, head, column, state);
    }
    for (int64_t i = 0; i < keys; ++i) entry(i) = state[i];
  }
  return {{"y", y}, {"final_state", final_state}};
}

Real MixerCase::Loss() const {
  ByName<Reals> results = Reference();
  return Dot(results["y"], operands.at("dy")) +
         Dot(results["final_state"], operands.at("d_final_state"));
}

ByName<Reals> MixerCase::Run() const {
  std::deque<Array> arrays;
  ByName<Buffer> buffers;
  for (const auto& [name, values] : operands) {
    buffers[name] = arrays.emplace_back(type, values, /*skew=*/reverse).As(shapes.at(name));
  }
  buffers["row_splits"] =
      arrays.emplace_back(DataType::kInt64, splits).As({int64_t(splits.size())});
  if (!ids.empty()) {
    buffers["segment_ids"] = arrays.emplace_back(DataType::kInt32, ids).As({int64_t(ids.size())});
  }
  ByName<Reals> all;
  for (const std::string& op : {std::string(kOps[kind]), kOps[kind] + std::string("Grad")}) {
    ByName<Array*> results;
    for (const Result& result : FindSpec(op)->results) {
      const std::string_view like = !result.like.empty() ? result.like
                                    : result.name == "y" ? "dy"
                                                         : "initial_state";
      if (!operands.count(like)) continue;
      results[result.name] = &arrays.emplace_back(type, operands.at(like).size(), NAN);
    }
    if (RunOp(op, {{"reverse", reverse}, {"padded", padded}}, buffers, results)) return {};
    for (const auto& [name, array] : results) all[name] = array->values();
  }
  return all;
}

void MixerCase::ExpectCorrect(Random& random) const {
  SCOPED_TRACE(testing::Message() << "kind " << kind << ", " << sizes.groups << " x " << sizes.heads
                                  << " x " << sizes.keys << " x " << sizes.values << ", "
                                  << splits.back() << " steps");
  const Real tolerance = type == DataType::kFloat32 ? 2e-5 : 1e-10;
  const ByName<Reals> results = Run();
  for (const auto& [name, expected] : Reference()) {
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(results.at(name)[i], expected[i], tolerance * (1 + std::abs(expected[i])))
          << name << i;
    }
  }
  // Each gradient, along a random direction.
  for (const auto& [name, values] : operands) {
    const auto gradient = results.find("d_" + std::string(name));
    if (gradient == results.end()) continue;
    constexpr Real kStep = 1e-7;
    const Reals direction = UniformReals(random, values.size(), -1, 1);
    MixerCase above = *this, below = *this;
    for (size_t i = 0; i < values.size(); ++i) {
      above.operands[name][i] += kStep * direction[i];
      below.operands[name][i] -= kStep * direction[i];
    }
    ASSERT_NEAR(Dot(gradient->second, direction), (above.Loss() - below.Loss()) / (2 * kStep),
                tolerance * (1 + std::sqrt(Dot(gradient->second, gradient->second))))
        << name;
  }
}

}  // namespace keras_scan
