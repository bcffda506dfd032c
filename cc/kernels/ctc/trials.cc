#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::ctc {

std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  for (const char* op : {"CtcLoss", "CtcAlign"}) {
    const char* gradient = trials.empty() ? "CtcLossGrad" : "";
    const Trial plain{op,
                      gradient,
                      Trial::kFloat32,
                      {{"rows", 4}, {"steps", 120}, {"classes", 7}, {"width", 34}}};
    trials.push_back(plain);
    Trial& faint = trials.emplace_back(plain);
    faint.element = Trial::kFloat64;
    faint.sizes = {{"rows", 4}, {"steps", 20}, {"classes", 37}, {"width", 4}};
    faint.attributes = {{"padded", true}};
    faint.draws = {{"logits", {-900, 900}}};
  }
  return trials;
}

}  // namespace keras_scan::ctc
