#include "cc/kernels/scan/trials.h"

#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::recurrence {

std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  for (const Element& element : {Trial::kFloat32, Trial::kFloat64, Trial::kFloat16,
                                 Trial::kBFloat16, Trial::kComplex64, Trial::kComplex128}) {
    for (const bool is_wider : {false, true}) {
      if (is_wider && element.bytes > 2) continue;
      Trial trial{"LinearRecurrenceV2", "LinearRecurrenceGradV2", element, {}};
      trial.draws = {{"a", {0.98, 1, {}, is_wider}}, {"initial_state", {-1, 1, {}, is_wider}}};
      scan::AddLayouts(trial, trials);

      // A gate for each channel is summed by single threads, and one for each step by warps.
      Trial broadcast = scan::OnRows(trial);
      broadcast.draws["a"].shape = {{1, 1, broadcast.sizes["inner"]}};
      trials.push_back(broadcast);
      broadcast.draws["a"].shape = {{1, broadcast.sizes["length"], 1}};
      trials.push_back(broadcast);
    }
  }
  return trials;
}

}  // namespace keras_scan::recurrence
