// The combiners that the Scan op offers. SavedModels store their names.
//
// Each is a combiner with a name, whether it takes integers, and the pass of its gradient.

#ifndef CC_KERNELS_SCAN_NAMED_COMBINERS_H_
#define CC_KERNELS_SCAN_NAMED_COMBINERS_H_

#include <string_view>
#include <tuple>

#include "cc/kernels/scan/passes.h"

namespace keras_scan::scan {

// clang-format off
struct NamedSum : Sum {
  static constexpr std::string_view kName = "sum";
  static constexpr bool kTakesIntegers = true;
  template <class T> using Gradient = SumGradientPass<T>;
};

struct NamedProduct : Product {
  static constexpr std::string_view kName = "prod";
  static constexpr bool kTakesIntegers = true;
  template <class T> using Gradient = ProductGradientPass<T>;
};

struct NamedMax : Max {
  static constexpr std::string_view kName = "max";
  static constexpr bool kTakesIntegers = true;
  template <class T> using Gradient = ExtremumGradientPass<T>;
};

struct NamedMin : Min {
  static constexpr std::string_view kName = "min";
  static constexpr bool kTakesIntegers = true;
  template <class T> using Gradient = ExtremumGradientPass<T>;
};

struct NamedLogSumExp : LogSumExp {
  static constexpr std::string_view kName = "logsumexp";
  static constexpr bool kTakesIntegers = false;
  template <class T> using Gradient = LogSumExpGradientPass<T>;
};
// clang-format on

using NamedCombiners = std::tuple<NamedSum, NamedProduct, NamedMax, NamedMin, NamedLogSumExp>;

template <class Visitor>
void ForEachCombiner(Visitor visit) {
  std::apply([&](auto... combiners) { (visit(combiners), ...); }, NamedCombiners());
}

}  // namespace keras_scan::scan

#endif  // CC_KERNELS_SCAN_NAMED_COMBINERS_H_
