#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::chain {

std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  for (const char* op : {"ChainPartition", "ChainMarginals", "Viterbi"}) {
    const char* gradient = trials.empty() ? "ChainPartitionGrad" : "";
    const Trial plain{op, gradient, Trial::kFloat32, {{"rows", 5}, {"steps", 40}, {"tags", 37}}};
    trials.push_back(plain);
    Trial& faint = trials.emplace_back(plain);
    faint.element = Trial::kFloat64;
    faint.attributes = {{"padded", true}, {"num_segment_ids", int64_t{1}}};
    faint.draws = {{"scores", {-9e3, 9e3}}, {"transitions", {-2e3, 2e3}}};
  }
  return trials;
}

}  // namespace keras_scan::chain
