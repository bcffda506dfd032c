#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::convolution {

std::vector<Trial> Trials() {
  const Trial plain{"CausalConv",
                    "CausalConvGrad",
                    Trial::kFloat32,
                    {{"rows", 5}, {"steps", 100}, {"reach", 3}, {"channels", 70}}};
  Trial with_options = plain;
  with_options.element = Trial::kFloat64;
  with_options.attributes = {{"reverse", true}, {"padded", true}, {"num_segment_ids", int64_t{1}}};
  return {plain, with_options};
}

}  // namespace keras_scan::convolution
