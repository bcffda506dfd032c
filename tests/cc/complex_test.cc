// The complex product and recurrence, against plain loops.

#include <cmath>
#include <complex>
#include <vector>

#include "gtest/gtest.h"
#include "tests/cc/device.h"
#include "tests/cc/run_op.h"
#include "tests/cc/scan_case.h"

namespace keras_scan {
namespace {

using Number = std::complex<Real>;
using Numbers = std::vector<Number>;

class ComplexArray : public Array {
 public:
  ComplexArray(DataType type, const Numbers& numbers, int skew)
      : Array(type, PartsOf(numbers), 2 * skew), type_(type) {}

  Buffer As(std::vector<int64_t> shape) {
    return {shape, {type_, 2 * BytesOf(type_), true}, data()};
  }

  Numbers numbers() {
    const Reals parts = values();
    Numbers result;
    for (size_t i = 0; i < parts.size(); i += 2) result.emplace_back(parts[i], parts[i + 1]);
    return result;
  }

 private:
  static Reals PartsOf(const Numbers& numbers) {
    Reals parts;
    for (const Number& number : numbers) parts.insert(parts.end(), {number.real(), number.imag()});
    return parts;
  }

  DataType type_;
};

// A product is the recurrence whose inputs are 0, so one loop judges both.
void ExpectCorrect(Random& random, DataType type, bool recurs, View view) {
  const bool reverse = Below(random, 2), shares_gates = recurs && Below(random, 2);
  const int skew = Below(random, 2);
  const int64_t inner = view.inner, rows = 4;
  const auto draw = [&](int64_t count, Real size) {
    std::uniform_real_distribution<double> angle(-3, 3);
    Numbers numbers(count);
    for (Number& number : numbers) number = std::polar<Real>(size, angle(random));
    return ComplexArray(type, numbers, skew);
  };
  ComplexArray a = draw(shares_gates ? inner : view.size(), recurs ? 0.9 : 1);
  ComplexArray b = draw(view.size(), recurs), dh = draw(view.size(), 1);
  ComplexArray initial = draw(rows * inner, 1);
  ComplexArray h = b, db = b, da = a, d_initial = initial;
  const int64_t cut = Below(random, view.length + 1);
  const std::vector<int64_t> splits = {0, cut / 9, cut / 9, cut, view.length};
  Array splits_in(DataType::kInt64, Reals(splits.begin(), splits.end()));

  const std::vector shape = {view.length, inner};
  const ByName<Buffer> operands = {{"a", a.As({shares_gates ? 1 : view.length, inner})},
                                   {"x", a.As(shape)},
                                   {"b", b.As(shape)},
                                   {"h", h.As(shape)},
                                   {"y", h.As(shape)},
                                   {"dh", dh.As(shape)},
                                   {"dy", dh.As(shape)},
                                   {"initial_state", initial.As({rows, inner})},
                                   {"row_splits", splits_in.As({rows + 1})}};
  const ByName<Array*> results = {{"h", &h},   {"y", &h},   {"da", &da},
                                  {"dx", &da}, {"db", &db}, {"d_initial_state", &d_initial}};
  const ByName<Attribute::Value> attributes = {{"reverse", reverse},
                                               {"combiner", std::string("prod")}};
  const std::string op = recurs ? "LinearRecurrence" : "Scan";
  ASSERT_EQ(RunOp(op + "V2", attributes, operands, results), std::nullopt);
  ASSERT_EQ(RunOp(op + "GradV2", attributes, operands, results), std::nullopt);

  const Numbers gates = a.numbers(), inputs = b.numbers(), cotangents = dh.numbers();
  const Numbers states = initial.numbers();
  Numbers wanted_h(inputs.size()), wanted_db = wanted_h, befores = wanted_h;
  Numbers wanted_da(gates.size()), wanted_d_initial(states.size());
  for (int64_t state = 0; state < rows * inner; ++state) {
    const int64_t begin = splits[state / inner], end = splits[state / inner + 1];
    const auto element = [&](int64_t k) {
      return (reverse ? end - 1 - k : begin + k) * inner + state % inner;
    };
    Number running = states[state], adjoint = 0;
    for (int64_t k = 0; k < end - begin; ++k) {
      const int64_t i = element(k);
      befores[i] = running;
      wanted_h[i] = running = gates[i % gates.size()] * running + inputs[i];
    }
    for (int64_t k = end - begin; k-- > 0;) {
      const int64_t i = element(k);
      wanted_db[i] = adjoint += cotangents[i];
      wanted_da[i % gates.size()] += adjoint * std::conj(befores[i]);
      adjoint *= std::conj(gates[i % gates.size()]);
    }
    wanted_d_initial[state] = adjoint;
  }

  const Real epsilon = type == DataType::kFloat32 ? 0x1p-24L : 0x1p-53L;
  const auto expect = [&](const char* name, ComplexArray& actual, const Numbers& wanted) {
    Real largest = 1;
    for (const Number& number : wanted) largest = std::max(largest, std::abs(number));
    const Numbers got = actual.numbers();
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_LE(std::abs(got[i] - wanted[i]), (32 + 8 * std::sqrt(view.length)) * epsilon * largest)
          << op << ", " << name << "[" << i << "] of " << view.length << " by " << inner;
    }
  };
  expect("h", h, wanted_h);
  expect("da", da, wanted_da);
  expect("d_initial", d_initial, wanted_d_initial);
  if (recurs) expect("db", db, wanted_db);
}

TEST(Complex, ProductsAndRecurrencesMatchPlainLoops) {
  Random random(0);
  for (int i = 0; i < 72; ++i) {
    device::Configure(i / 4, i);
    const int64_t inner = OneOf<int64_t>(random, {1, 1, 2, 3, 4, 8, 17, 70});
    const int64_t elements = i % 3 == 0 ? 3 * device::kTileSizes[0] : Below(random, 300);
    const DataType type = i & 1 ? DataType::kFloat32 : DataType::kFloat64;
    ExpectCorrect(random, type, i & 2, {1, elements / inner + 1, inner});
  }
}

}  // namespace
}  // namespace keras_scan
