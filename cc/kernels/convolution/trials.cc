#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::convolution {

std::vector<Trial> Trials() {
  const Trial plain{"CausalConv",
                    "CausalConvGrad",
                    Trial::kFloat32,
                    {{"rows", 5}, {"steps", 100}, {"reach", 3}, {"channels", 70}}};
  std::vector<Trial> trials = {plain};
  for (const Element& element : {Trial::kFloat32, Trial::kFloat64}) {
    Trial& with_options = trials.emplace_back(plain);
    with_options.element = element;
    with_options.attributes = {
        {"reverse", true}, {"padded", true}, {"num_segment_ids", int64_t{1}}};
  }
  return trials;
}

}  // namespace keras_scan::convolution
