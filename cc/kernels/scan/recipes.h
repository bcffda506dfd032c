// Which passes a call of Scan or ScanGrad consists of.

#ifndef CC_KERNELS_SCAN_RECIPES_H_
#define CC_KERNELS_SCAN_RECIPES_H_

#include <type_traits>

#include "cc/core/job.h"
#include "cc/kernels/scan/call.h"
#include "cc/kernels/scan/named_combiners.h"

namespace keras_scan::scan {

// The recipe of a gradient that ends in Pass. Most are that pass alone.
template <class Pass, class T = typename Pass::Element>
struct GradientRecipe {
  static constexpr int kScratchArrays = 0;

  template <class Runner>
  static void Run(const ScanCall& call, Runner& run) {
    const auto [x, y, dy, dx] = call.As<T>();
    run(Pass{{{}, x, y + call.lag, dy + call.lag, dx}}, call.route.Backwards());
  }
};

template <class C, class T>
struct GradientRecipe<ScanPass<C, T>, T> {
  static constexpr int kScratchArrays = 0;

  template <class Runner>
  static void Run(const ScanCall& call, Runner& run) {
    const auto [x, y, dy, dx] = call.As<T>();
    run(ScanPass<C, T>{{}, dy + call.lag, dx}, call.route.Backwards());
  }
};

template <class T>
struct GradientRecipe<LogSumExpGradientPass<T>, T> {
  static constexpr int kScratchArrays = 2;

  template <class Runner>
  static void Run(const ScanCall& call, Runner& run) {
    const auto [x, y, dy, dx] = call.As<T>();
    const int64_t lag = call.lag;
    auto* maxima = static_cast<Widened<T>*>(run.scratch_array(0));
    auto* weights = static_cast<Widened<T>*>(run.scratch_array(1));
    run(LogSumExpWeightsPass<T>{{}, x - lag, dy, maxima, weights}, call.route);
    run(LogSumExpGradientPass<T>{{{}, x, y, dy, dx}, maxima + lag, weights + lag},
        call.route.Backwards());
  }
};

// Calls visit(job, passes) for a call on elements of type T. Then passes(run) calls
// run(pass, route) for each of its passes, in order.
template <class T, class Visitor>
void VisitRecipe(const ScanCall& call, Visitor visit) {
  ForEachCombiner([&](auto combiner) {
    using C = decltype(combiner);
    if (call.combiner != C::kName) return;
    if constexpr (!std::is_integral_v<T>) {
      if (call.is_gradient) {
        using Pass = typename C::template Gradient<T>;
        return visit(
            Job::Of<typename Pass::Combiner, T>(call.route, GradientRecipe<Pass>::kScratchArrays),
            [&](auto& run) { GradientRecipe<Pass>::Run(call, run); });
      }
    }
    if constexpr (!std::is_integral_v<T> || C::kTakesIntegers) {
      visit(Job::Of<C, T>(call.route), [&](auto& run) {
        const auto arrays = call.As<T>();
        run(ScanPass<C, T>{{}, arrays.x - call.lag, arrays.result}, call.route);
      });
    }
  });
}

}  // namespace keras_scan::scan

#endif  // CC_KERNELS_SCAN_RECIPES_H_
