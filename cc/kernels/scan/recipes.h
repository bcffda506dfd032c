// Which passes a call of a scan or its gradient consists of.

#ifndef CC_KERNELS_SCAN_RECIPES_H_
#define CC_KERNELS_SCAN_RECIPES_H_

#include <type_traits>

#include "cc/core/job.h"
#include "cc/kernels/scan/call.h"
#include "cc/kernels/scan/named_combiners.h"

namespace keras_scan::scan {

// A complex sum is a real one of twice the channels, so only a product needs complex kernels.
template <class C, class T>
inline constexpr bool kHasKernels = kIsComplex<T>           ? C::kMultiplies
                                    : std::is_integral_v<T> ? C::kTakesIntegers
                                                            : true;

template <class C>
inline constexpr bool kHasIndices = std::is_same_v<C, NamedMax> || std::is_same_v<C, NamedMin>;

template <class T>
States<T> InitialStates(const ScanCall& call) {
  return {call.states.initial, call.states.are_wider};
}

// What every gradient's last pass holds.
template <class Pass, class T = typename Pass::Element>
GradientPass<typename Pass::Combiner, T> GradientArrays(const ScanCall& call) {
  const auto [x, y, dy, dx] = call.As<T>();
  const States<T> d_initial{call.states.gradient, call.states.are_wider};
  const T* unshifted_dy = call.route.skips_first ? dy : nullptr;
  return {{}, x, y + call.lag, dy + call.lag, dx, InitialStates<T>(call), d_initial, unshifted_dy};
}

// The recipe of a gradient that ends in Pass. Most are that pass alone.
template <class Pass, class T = typename Pass::Element>
struct GradientRecipe {
  static constexpr int kScratchArrays = 0;

  template <class Runner>
  static void Run(const ScanCall& call, Runner& run) {
    run(Pass{GradientArrays<Pass>(call)}, call.route.Backwards());
  }
};

template <class T>
struct GradientRecipe<LogSumExpGradientPass<T>, T> {
  static constexpr int kScratchArrays = 2;

  template <class Runner>
  static void Run(const ScanCall& call, Runner& run) {
    using Pass = LogSumExpGradientPass<T>;
    const auto [x, y, dy, dx] = call.As<T>();
    const int64_t lag = call.lag;
    auto* maxima = static_cast<Widened<T>*>(run.scratch_array(0));
    auto* weights = static_cast<Widened<T>*>(run.scratch_array(1));
    run(LogSumExpWeightsPass<T>{{}, x - lag, dy, maxima, weights, InitialStates<T>(call)},
        call.route);
    run(Pass{GradientArrays<Pass>(call), maxima + lag, weights + lag}, call.route.Backwards());
  }
};

template <class C, class T, class Visitor>
void VisitRecipeOf(const ScanCall& call, Visitor& visit) {
  if constexpr (!std::is_integral_v<T>) {
    if (call.is_gradient) {
      using Pass = typename C::template Gradient<T>;
      return visit(
          Job::Of<typename Pass::Combiner, T>(call.route, GradientRecipe<Pass>::kScratchArrays),
          [&](auto& run) { GradientRecipe<Pass>::Run(call, run); });
    }
  }
  const Arrays<T> arrays = call.As<T>();
  const States<T> initial = InitialStates<T>(call);
  if constexpr (kHasIndices<C>) {
    if (call.indices) {
      return visit(Job::Of<WithPosition<C>, T>(call.route), [&](auto& run) {
        const int lag = call.lag / call.route.view.inner;
        run(
            IndexedScanPass<C, T>{
                {}, arrays.x - call.lag, arrays.result, *call.indices, initial, lag},
            call.route);
      });
    }
  }
  visit(Job::Of<C, T>(call.route), [&](auto& run) {
    run(ScanPass<C, T>{{}, arrays.x - call.lag, arrays.result, initial}, call.route);
  });
}

// Calls visit(job, passes) for a call on elements of type T. Then passes(run) calls
// run(pass, route) for each of its passes, in order.
template <class T, class Visitor>
void VisitRecipe(const ScanCall& call, Visitor visit) {
  ForEachCombiner([&](auto combiner) {
    using C = decltype(combiner);
    if constexpr (kHasKernels<C, T>) {
      if (call.combiner == C::kName) VisitRecipeOf<C, T>(call, visit);
    }
  });
}

}  // namespace keras_scan::scan

#endif  // CC_KERNELS_SCAN_RECIPES_H_
