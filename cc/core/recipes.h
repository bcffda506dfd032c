// Which passes a call consists of.

#ifndef CC_CORE_RECIPES_H_
#define CC_CORE_RECIPES_H_

#include <type_traits>

#include "cc/core/call.h"
#include "cc/core/passes.h"
#include "cc/core/route.h"

namespace keras_scan {

// Calls run(pass, route) for each pass of a non-empty call on elements of type T, in order.
// `scratch` holds call.scratch_bytes().
template <class T, class Runner>
void ForEachPass(const ScanCall& call, void* scratch, Runner& run) {
  const auto* x = static_cast<const T*>(call.x);
  const auto* y = static_cast<const T*>(call.y);
  const auto* dy = static_cast<const T*>(call.dy);
  auto* result = static_cast<T*>(call.result);

  Route forwards{call.view, call.borders, call.reverse, call.exclusive};
  Route backwards{call.view, call.borders, !call.reverse, call.exclusive};
  if (call.initial != nullptr) {
    forwards.state_end = Route::kStateAtFirst;
    backwards.state_end = Route::kStateAtLast;
  }
  // In an exclusive scan, x[i] first counts in y[i + lag].
  const int64_t lag = call.exclusive ? forwards.stride() : 0;

  if (call.combiner == CombinerKind::kSum) {
    // The gradient of a sum is the sum the other way.
    if (call.gradient) return run(ScanPass<Sum, T>{{}, dy + lag, result}, backwards);
    return run(ScanPass<Sum, T>{{}, x - lag, result}, forwards);
  }
  if (!call.gradient) {
    switch (call.combiner) {
      case CombinerKind::kProduct:
        return run(ScanPass<Product, T>{{}, x - lag, result}, forwards);
      case CombinerKind::kMax:
        return run(ScanPass<Max, T>{{}, x - lag, result}, forwards);
      case CombinerKind::kMin:
        return run(ScanPass<Min, T>{{}, x - lag, result}, forwards);
      default:
        break;
    }
  }
  if constexpr (!std::is_integral_v<T>) {
    if (call.combiner == CombinerKind::kRecurrence) {
      const auto* a = static_cast<const T*>(call.gates);
      const auto* initial = static_cast<const T*>(call.initial);
      if (!call.gradient) return run(RecurrencePass<T>{{}, a, x, initial, result}, forwards);
      auto* da = static_cast<T*>(call.d_gates);
      auto* d_initial = static_cast<T*>(call.d_initial);
      return run(RecurrenceGradientPass<T>{{}, a, y, dy, initial, da, result, d_initial},
                 backwards);
    }
    if (call.combiner == CombinerKind::kLogSumExp) {
      if (!call.gradient) return run(ScanPass<LogSumExp, T>{{}, x - lag, result}, forwards);
      auto* maxima = static_cast<Widened<T>*>(scratch);
      auto* weights = maxima + call.scratch_bytes() / 2 / sizeof(*maxima);
      run(LogSumExpWeightsPass<T>{{}, x - lag, dy, maxima, weights}, forwards);
      return run(LogSumExpGradientPass<T>{{{}, x, y, dy, result}, maxima + lag, weights + lag},
                 backwards);
    }
    if (call.combiner == CombinerKind::kProduct) {
      return run(ProductGradientPass<T>{{{}, x, y + lag, dy + lag, result}}, backwards);
    }
    return run(ExtremumGradientPass<T>{{{}, x, y + lag, dy + lag, result}}, backwards);
  }
}

}  // namespace keras_scan

#endif  // CC_CORE_RECIPES_H_
