#include <string>
#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::gate {

std::vector<Trial> Trials() {
  const Trial plain{"Gate",
                    "GateGrad",
                    Trial::kFloat32,
                    {{"steps", 20}, {"groups", 2}, {"width", 170}},
                    {{"activation", std::string("softplus")}}};
  std::vector<Trial> trials = {plain};
  for (const Element& element : {Trial::kFloat32, Trial::kFloat64}) {
    Trial& with_options = trials.emplace_back(plain);
    with_options.element = element;
    with_options.attributes = {{"normalizes_first", element.bytes == 8},
                               {"num_x", int64_t{1}},
                               {"num_skips", int64_t{1}},
                               {"num_norms", int64_t{1}}};
  }
  return trials;
}

}  // namespace keras_scan::gate
