#include <cmath>
#include <string>
#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::cell {
namespace {

Trial TrialOf(std::string cell, Element element, int64_t rows, int64_t steps, int64_t units) {
  const Trial::Draw weights{-1 / std::sqrt(units), 1 / std::sqrt(units)};
  return {"CellScan",       "CellScanGrad",
          element,          {{"rows", rows}, {"steps", steps}, {"units", units}},
          {{"cell", cell}}, {{"recurrent_kernel", weights}, {"transposed_kernel", weights}}};
}

Trial WithOptions(Trial trial) {
  trial.attributes.insert({{"activation", std::string("relu")},
                           {"reverse", true},
                           {"padded", true},
                           {"num_masks", int64_t{1}}});
  trial.positions = Trial::kInt32;
  return trial;
}

}  // namespace

std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  for (const char* cell : {"simple_rnn", "gru", "gru_reset_before", "lstm"}) {
    for (const int64_t units : {43, 260}) {  // Every cell is narrow at one, and wide at the other.
      trials.push_back(TrialOf(cell, Trial::kFloat32, 6, 17, units));
      for (const Element& element : {Trial::kFloat32, Trial::kFloat64}) {
        trials.push_back(WithOptions(TrialOf(cell, element, 3, 9, units)));
      }
    }
  }
  // As these rows end, the product's tiles take every height.
  trials.push_back(TrialOf("lstm", Trial::kFloat32, 640, 1100, 260));
  trials.push_back(TrialOf("gru", Trial::kFloat32, 450, 900, 43));  // Rows share narrow blocks.
  return trials;
}

}  // namespace keras_scan::cell
