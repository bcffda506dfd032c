#include <string_view>
#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::matrix {
namespace {

struct Rule {
  std::string_view op, gradient;
  int64_t low_ranks;
};

constexpr Rule kRules[] = {{"MatrixRecurrence", "MatrixRecurrenceGrad", 0},
                           {"MatrixRecurrence", "MatrixRecurrenceGrad", 1},
                           {"DeltaRule", "DeltaRuleGrad", 0},
                           {"SelectiveScan", "SelectiveScanGrad", 0}};

// Its columns fill more than a tile, and its states neither grow nor fade quickly.
Trial TrialOf(const Rule& rule, Element element, int64_t rows, int64_t steps, int64_t keys) {
  const Trial::Draw small{-1.0 / keys, 1.0 / keys};
  return {rule.op,
          rule.gradient,
          element,
          {{"rows", rows},
           {"steps", steps},
           {"groups", 1},
           {"heads", 2},
           {"keys", keys},
           {"values", 35}},
          {{"num_low_ranks", rule.low_ranks}},
          {{"k", small},
           {"a", small},
           {"b", small},
           {"decay", {0.9, 1}},
           {"beta", {0, 1}},
           {"delta", {0, 0.1}},
           {"rates", {-1, 0}}}};
}

}  // namespace

std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  for (const Rule& rule : kRules) {
    Trial with_checkpoints = TrialOf(rule, Trial::kFloat32, 1, 139, 14);
    with_checkpoints.draws["decay"].shape = {{139, 1, 2, 1}};
    trials.push_back(with_checkpoints);

    for (const Element& element : {Trial::kFloat32, Trial::kFloat64}) {
      Trial with_options = TrialOf(rule, element, 4, 30, 5);
      with_options.attributes.insert(
          {{"reverse", true}, {"padded", true}, {"num_segment_ids", int64_t{1}}});
      trials.push_back(with_options);
    }

    // Too large for shared memory.
    trials.push_back(TrialOf(rule, Trial::kFloat32, 1, 3, 530));
  }
  // A selective scan's chunks, in two rounds of keys, and single steps where a segment ends.
  for (const Element& element : {Trial::kFloat32, Trial::kFloat64}) {
    trials.push_back(TrialOf(kRules[3], element, 1, 139, 20));
    trials.back().attributes["num_segment_ids"] = int64_t{1};
  }
  return trials;
}

}  // namespace keras_scan::matrix
