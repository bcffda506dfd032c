#include "tests/cc/cell_case.h"

#include <cmath>
#include <numeric>

namespace keras_scan {
namespace {

// Values that float32 holds exactly.
Reals Draw(Random& random, int64_t count, Real scale = 1) {
  Reals values(count);
  for (Real& value : values) value = static_cast<float>(scale * (Below(random, 20'001) / 1e4 - 1));
  return values;
}

Real Sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

CellCase::CellCase(Random& random, std::string kind, int64_t width,
                   const std::vector<int64_t>& lengths, int64_t padding)
    : cell(kind),
      activation(OneOf<const char*>(random, {"tanh", "tanh", "relu", "linear"})),
      type(OneOf(random, {DataType::kFloat32, DataType::kFloat64})),
      reverse(Below(random, 2)),
      padded(padding > 0),
      in_place(Below(random, 2)),
      units(width),
      steps(std::accumulate(lengths.begin(), lengths.end(), padding)),
      rows(lengths.size()),
      gates(cell == "lstm"         ? 4
            : cell == "simple_rnn" ? 1
                                   : 3),
      states(cell == "lstm" ? 2 : 1),
      splits{0} {
  for (const int64_t length : lengths) splits.push_back(splits.back() + length);
  projected = Draw(random, steps * gates * units);
  kernel = Draw(random, units * gates * units, 0.5 / std::sqrt(units));
  bias = Draw(random, (cell == "gru" ? 2 : 1) * gates * units);
  initial = Draw(random, states * rows * units);
  if (Below(random, 2)) mask = Draw(random, gates * rows * units);
  dy = Draw(random, steps * units);
  d_final = Draw(random, initial.size());
}

CellCase::Outputs CellCase::Reference() const {
  const auto activate = [&](Real x) {
    return activation == "tanh" ? std::tanh(x) : activation == "relu" ? std::max<Real>(x, 0) : x;
  };
  Outputs outputs{Reals(steps * units), initial};
  for (int64_t row = 0; row < rows; ++row) {
    Real* const h = outputs.final_state.data() + row * units;
    Real* const c = h + (states - 1) * rows * units;
    for (int64_t time = 0; time < splits[row + 1] - splits[row]; ++time) {
      const int64_t step = reverse ? splits[row + 1] - 1 - time : splits[row] + time;
      const Reals old(h, h + units);
      const auto input = [&](int gate, int64_t i) {
        return projected[(step * gates + gate) * units + i] + bias[gate * units + i];
      };
      const auto recurrent = [&](int gate, int64_t i, const Reals& read) {
        Real sum = cell == "gru" ? bias[(3 + gate) * units + i] : 0;
        for (int64_t k = 0; k < units; ++k) {
          const Real factor = mask.empty() ? 1 : mask[(gate * rows + row) * units + k];
          sum += read[k] * factor * kernel[(k * gates + gate) * units + i];
        }
        return sum;
      };
      const auto sum = [&](int gate, int64_t i) {
        return input(gate, i) + recurrent(gate, i, old);
      };
      Reals reset_old = old;
      for (int64_t i = 0; cell == "gru_reset_before" && i < units; ++i) {
        reset_old[i] *= Sigmoid(sum(1, i));
      }
      for (int64_t i = 0; i < units; ++i) {
        if (cell == "simple_rnn") {
          h[i] = activate(sum(0, i));
        } else if (cell == "lstm") {
          c[i] = Sigmoid(sum(1, i)) * c[i] + Sigmoid(sum(0, i)) * activate(sum(2, i));
          h[i] = Sigmoid(sum(3, i)) * activate(c[i]);
        } else {
          const Real reset = cell == "gru" ? Sigmoid(sum(1, i)) : 1, z = Sigmoid(sum(0, i));
          h[i] = z * old[i] + (1 - z) * activate(input(2, i) + reset * recurrent(2, i, reset_old));
        }
        outputs.y[step * units + i] = h[i];
      }
    }
  }
  return outputs;
}

Real CellCase::Loss() const {
  const Outputs outputs = Reference();
  return Dot(outputs.y, dy) + Dot(outputs.final_state, d_final);
}

ByName<Reals> CellCase::Run() const {
  using Dimensions = std::vector<int64_t>;
  Reals transposed(kernel.size());
  for (int64_t i = 0; i < units * gates * units; ++i) {
    transposed[(i % units * gates + i / units % gates) * units + i / units / gates] = kernel[i];
  }
  ByName<Array> arrays;
  ByName<Array*> results;
  ByName<Buffer> operands;
  const auto add = [&](std::string_view name, Dimensions shape, const Reals* values = nullptr) {
    Array filled = values ? Array(type, *values, 1) : Array(type, Buffer{shape}.size(), 77, 1);
    Array& array = arrays.emplace(name, std::move(filled)).first->second;
    operands[name] = array.As(shape);
    if (!values) results[name] = &array;
  };
  const Dimensions of_gates{steps, gates, units}, of_rows{states, rows, units};
  add("projected", of_gates, &projected);
  add("recurrent_kernel", {units, gates, units}, &kernel);
  add("transposed_kernel", {units, gates, units}, &transposed);
  add("bias", {cell == "gru" ? 2 : 1, gates, units}, &bias);
  add("initial_state", of_rows, &initial);
  add("d_final_state", of_rows, &d_final);
  add("dy", {steps, units}, &dy);
  if (!mask.empty()) add("mask", {gates, rows, units}, &mask);
  for (const char* name : {"y", "previous"}) add(name, {steps, units});
  for (const char* name : {"gates", "d_projected"}) add(name, of_gates);
  for (const char* name : {"final_state", "d_initial_state"}) add(name, of_rows);
  add("d_bias", {rows, cell == "gru" ? 2 : 1, gates, units});
  add("memo", {steps, cell == "gru" || cell == "lstm", units});
  add("d_recurrent", {steps, cell == "gru" ? 3 : 0, units});
  Array row_splits(reverse ? DataType::kInt32 : DataType::kInt64, splits);
  operands["row_splits"] = row_splits.As({rows + 1});

  const ByName<Attribute::Value> attributes = {
      {"cell", cell}, {"activation", activation}, {"reverse", reverse}, {"padded", padded}};
  for (const char* op : {"CellScan", "CellScanGrad"}) {
    if (RunOp(op, attributes, operands, results, in_place)) return {};
  }
  ByName<Reals> values;
  for (const auto& [name, array] : results) values[name] = array->values();
  return values;
}

// As cc/kernels/cell/spec.cc says that it follows from the results.
Reals CellCase::KernelGradient(const ByName<Reals>& results) const {
  const Reals& d_terms = results.at(cell == "gru" ? "d_recurrent" : "d_projected");
  const Reals &previous = results.at("previous"), &kept = results.at("gates");
  Reals gradient(kernel.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t step = splits[row]; step < splits[row + 1]; ++step) {
      for (int64_t j = 0; j < units * gates; ++j) {
        const int64_t k = j / gates, gate = j % gates;
        Real read = previous[step * units + k];
        if (!mask.empty()) read *= mask[(gate * rows + row) * units + k];
        if (cell == "gru_reset_before" && gate == 2) read *= kept[(step * 3 + 1) * units + k];
        for (int64_t i = 0; i < units; ++i) {
          gradient[j * units + i] += read * d_terms[(step * gates + gate) * units + i];
        }
      }
    }
  }
  return gradient;
}

void CellCase::ExpectCorrect(Random& random) const {
  SCOPED_TRACE(cell + ", " + activation + ", " + std::to_string(units) + " units, " +
               std::to_string(rows) + " rows");
  const Real tolerance = type == DataType::kFloat32 ? 1e-5 : 1e-13;
  const ByName<Reals> results = Run();
  ASSERT_FALSE(results.empty());
  const Outputs expected = Reference();
  for (const auto& [name, wanted] :
       {std::pair{"y", expected.y}, {"final_state", expected.final_state}}) {
    const Reals& actual = results.at(name);
    for (size_t i = 0; i < wanted.size(); ++i) {
      ASSERT_NEAR(actual[i], wanted[i], tolerance * (1 + std::abs(wanted[i]))) << name << " " << i;
    }
  }
  for (const char* name : {"gates", "memo", "d_projected", "d_recurrent", "previous"}) {
    const Reals& values = results.at(name);
    const int64_t real = steps == 0 ? 0 : values.size() / steps * splits.back();
    ASSERT_EQ(Reals(values.begin() + real, values.end()), Reals(values.size() - real)) << name;
  }

  Reals d_bias(bias.size());
  for (size_t i = 0; i < rows * bias.size(); ++i)
    d_bias[i % bias.size()] += results.at("d_bias")[i];

  // Each gradient, along a random direction, against central differences.
  const std::pair<Reals CellCase::*, Reals> gradients[] = {
      {&CellCase::projected, results.at("d_projected")},
      {&CellCase::initial, results.at("d_initial_state")},
      {&CellCase::bias, d_bias},
      {&CellCase::kernel, KernelGradient(results)}};
  for (const auto& [operand, gradient] : gradients) {
    constexpr Real kStep = 1e-9;
    const Reals direction = Draw(random, gradient.size());
    CellCase above = *this, below = *this;
    for (size_t i = 0; i < direction.size(); ++i) {
      (above.*operand)[i] += kStep * direction[i];
      (below.*operand)[i] -= kStep * direction[i];
    }
    ASSERT_NEAR(Dot(gradient, direction), (above.Loss() - below.Loss()) / (2 * kStep),
                std::max<Real>(tolerance, 1e-7) * (1 + std::sqrt(Dot(gradient, gradient))));
  }
}

}  // namespace keras_scan
