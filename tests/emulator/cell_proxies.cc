// Counts what one step of a float32 cell does on an emulated H100: `cell_proxies lstm 512 64`.
// It prints the blocks that take part in the product, and the bytes of weights that they read.

#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

#include "cc/kernels/devices.h"
#include "cc/kernels/specs.h"
#include "tests/emulator/emulator.h"

int main(int count, char** arguments) {
  using namespace keras_scan;
  if (count != 4) return std::fputs("usage: cell_proxies lstm|gru UNITS ROWS\n", stderr), 2;
  const std::string cell = arguments[1];
  const int64_t units = std::stoi(arguments[2]), rows = std::stoi(arguments[3]);
  const int64_t gates = cell == "lstm" ? 4 : 3, states = cell == "lstm" ? 2 : 1,
                biases = 3 - states;

  std::vector<std::vector<float>> arrays;
  const auto zeros = [&](const Shape& shape) {
    Buffer buffer{shape, {DataType::kFloat32, 4}};
    buffer.data = arrays.emplace_back(buffer.size()).data();
    return buffer;
  };
  std::vector<int64_t> splits(rows + 1);
  std::iota(splits.begin(), splits.end(), 0);

  const OpSpec& spec = *FindSpec("CellScan");
  Attributes attributes = spec.attributes;
  attributes.front().value = cell;
  Call call(spec, attributes);
  const Error error = call.Bind({zeros({{rows, gates, units}}),
                                 zeros({{units, gates, units}}),
                                 zeros({{biases, gates, units}}),
                                 zeros({{states, rows, units}}),
                                 {std::vector{rows + 1}, {DataType::kInt64, 8}, splits.data()}});
  for (size_t i = 0; i < call.results().size(); ++i) {
    call.PlaceResult(i, zeros(call.results()[i].shape).data);
  }
  if (error || cuda::RunFromHost(call, /*gpu=*/0))
    return std::fputs("The call failed.\n", stderr), 1;

  const emulator::ReadOnlyLoads loads = emulator::TakeReadOnlyLoads();
  std::printf("%ld %ld\n", loads.tasks, loads.bytes);
}
