#include <string_view>
#include <vector>

#include "cc/kernels/families.h"

namespace keras_scan::selection {
namespace {

// Indices repeat only if there are more of them than channels.
Trial TrialOf(Element element, int64_t outer, int64_t channels, int64_t count, int64_t inner) {
  return {"SelectChannels",
          IsFloating(element.type) ? "SelectChannelsGrad" : "",
          element,
          {{"outer", outer}, {"channels", channels}, {"count", count}, {"inner", inner}},
          {{"axis", int64_t{1}}}};
}

}  // namespace

std::vector<Trial> Trials() {
  std::vector<Trial> trials;
  // Words of each width, with the threads along each axis.
  for (const int word_bytes : {1, 2, 4, 8, 16}) {
    const Element element = word_bytes == 1 ? Element{DataType::kOther, 1} : Trial::kFloat16;
    const int64_t word = word_bytes / element.bytes;
    trials.push_back(TrialOf(element, 99, 8, 5, word));
    trials.push_back(TrialOf(element, 3, 99, 70, word));
    trials.push_back(TrialOf(element, 3, 8, 5, 99 * word));
  }
  for (const Element& element :
       {Trial::kFloat16, Trial::kBFloat16, Trial::kFloat32, Trial::kFloat64}) {
    trials.push_back(TrialOf(element, 2, 3, 600, 5));
    trials.back().positions = Trial::kInt32;
  }
  return trials;
}

}  // namespace keras_scan::selection
