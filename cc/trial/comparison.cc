#include "cc/trial/comparison.h"

#include <map>
#include <sstream>
#include <variant>
#include <vector>

#include "cc/cpu/threads.h"
#include "cc/kernels/specs.h"
#include "cc/trial/operands.h"

namespace keras_scan::trial {
namespace {

using ArraysByName = std::map<std::string_view, HostArray>;

// Relative to a result's largest value. The devices group their arithmetic differently.
double Tolerance(DataType type) {
  constexpr double kByType[] = {4e-3, 3e-2, 1e-4, 1e-10};
  return IsFloating(type) ? kByType[static_cast<int>(type)] : 0;
}

std::string Describe(const Call& call) {
  constexpr const char* kTypes[] = {"float16", "bfloat16", "float32", "float64",
                                    "int32",   "int64",    "bytes"};
  std::ostringstream text;
  text << call.spec().name << " on " << (call.element().is_complex ? "complex " : "")
       << kTypes[static_cast<int>(call.element().type)];
  for (const Bound<Operand>& operand : call.operands()) {
    text << ", " << operand.spec->name << ToString(operand.shape);
  }
  for (const Attribute& attribute : call.attributes()) {
    std::visit([&](const auto& value) { text << ", " << attribute.name << "=" << value; },
               attribute.value);
  }
  return text.str();
}

std::vector<HostArray> PlaceResults(Call& call) {
  std::vector<HostArray> results;
  for (const Buffer& result : call.results()) results.emplace_back(result.shape, result.element);
  for (size_t i = 0; i < results.size(); ++i) call.PlaceResult(i, results[i].buffer().data);
  return results;
}

// Operands come from `arrays`, or are drawn and added to it. The CPU's results are added too.
std::optional<Failure> CompareOp(const OpSpec& spec, const Trial& trial, ArraysByName& arrays,
                                 int gpu) {
  OperandDrawer drawer(spec, trial);
  std::vector<Buffer> operands;
  for (const Operand& operand : spec.operands) {
    if (!drawer.IsGiven(operand)) continue;
    if (!arrays.count(operand.name)) arrays.emplace(operand.name, drawer.Draw(operand));
    operands.push_back(arrays.at(operand.name).buffer());
  }
  Call call(spec, drawer.attributes());
  if (Error error = call.Bind(operands)) return Failure{Failure::kRefused, *error};

  std::vector<HostArray> expected = PlaceResults(call);
  std::vector<char> workspace(cpu::WorkspaceBytes(call));
  if (Error error = cpu::Run(call, workspace.data(), {})) return Failure{Failure::kRefused, *error};
  const std::vector<HostArray> actual = PlaceResults(call);
  if (const auto failure = cuda::RunFromHost(call, gpu)) return failure;

  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string_view name = call.results()[i].spec->name;
    if (Error error = actual[i].DifferenceFrom(expected[i], Tolerance(trial.element.type))) {
      return Failure{Failure::kWrongResult,
                     "In " + std::string(name) + " of " + Describe(call) + ", " + *error};
    }
    arrays.emplace(name, std::move(expected[i]));
  }
  return {};
}

}  // namespace

std::optional<Failure> Compare(const Trial& trial, int gpu) {
  ArraysByName arrays;
  const auto failure = CompareOp(*FindSpec(trial.op), trial, arrays, gpu);
  if (failure || trial.gradient.empty()) return failure;
  return CompareOp(*FindSpec(trial.gradient), trial, arrays, gpu);
}

}  // namespace keras_scan::trial
