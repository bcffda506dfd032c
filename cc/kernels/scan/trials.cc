#include "cc/kernels/scan/trials.h"

#include <string>

#include "cc/kernels/families.h"
#include "cc/kernels/scan/recipes.h"

namespace keras_scan::scan {
namespace {

Trial OnLines(Trial trial, int64_t outer, int64_t length, int64_t inner) {
  trial.sizes = {{"outer", outer}, {"length", length}, {"inner", inner}};
  trial.attributes["axis"] = int64_t{1};
  return trial;
}

}  // namespace

Trial OnRows(Trial trial) {
  trial = OnLines(trial, 1, 300, 72);
  trial.sizes["rows"] = 3;
  trial.attributes.insert({{"num_row_splits", int64_t{1}}, {"num_initial_states", int64_t{1}}});
  return trial;
}

void AddLayouts(const Trial& trial, std::vector<Trial>& trials) {
  trials.push_back(OnRows(trial));
  if (trial.element.type != DataType::kFloat32 || trial.element.is_complex) return;

  trials.push_back(OnLines(trial, 1, 75'001, 1));  // Reaches the look-back's second level.
  Trial short_lines = OnLines(trial, 130, 70, 1);
  short_lines.attributes["reverse"] = true;
  trials.push_back(short_lines);
  for (const bool reverse : {false, true}) {
    Trial packed = OnLines(trial, 2, 1500, 3);
    packed.attributes.insert(
        {{"num_segment_ids", int64_t{1}}, {"reverse", reverse}, {"exclusive", !reverse}});
    packed.positions = reverse ? Trial::kInt32 : Trial::kInt64;
    trials.push_back(packed);
  }
}

std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  for (const Element& element :
       {Trial::kFloat32, Trial::kFloat64, Trial::kFloat16, Trial::kBFloat16, Trial::kInt32,
        Trial::kInt64, Trial::kComplex64, Trial::kComplex128}) {
    ForEachCombiner([&](auto combiner) {
      using C = decltype(combiner);
      if (!VisitElement(element, [](auto zero) { return kHasKernels<C, decltype(zero)>; })) return;
      Trial trial{"ScanV2", IsFloating(element.type) ? "ScanGradV2" : "", element, {}};
      trial.attributes["combiner"] = std::string(C::kName);
      if (C::kMultiplies) trial.draws["x"] = {0.99, 1.01};  // Or a carry would soon be 0.
      AddLayouts(trial, trials);
      if (!kHasIndices<C>) return;
      trial.op = "IndexedScan", trial.gradient = "";
      trials.push_back(OnRows(trial));
    });
  }
  return trials;
}

}  // namespace keras_scan::scan
