// What is done for each step alone, before the rows are walked. The team's entries are the classes.
// It also gives ExpOfLog(x), for x <= 0 or NaN.

#ifndef CC_KERNELS_CTC_SOFTMAX_H_
#define CC_KERNELS_CTC_SOFTMAX_H_

#include <cstdint>

#include "cc/core/types.h"
#include "cc/kernels/ctc/plan.h"

namespace keras_scan::ctc {

// A class's probability is exp(logit - greatest) / sum. As one log, they would be rounded coarsely.
template <class T>
struct Softmax {
  T greatest, sum;
};

// A gradient starts as d_loss times the probabilities.
template <class Team, class T>
KS_IN_KERNEL void TakeSoftmax(const CtcCall& call, const Plan& plan, const Arrays<T>& arrays,
                              void* workspace, int64_t step) {
  using V = typename Team::V;
  const Team team{{call.classes}};
  const T* const logits = arrays.logits + step * call.classes;
  T* const gradient = arrays.d_logits ? arrays.d_logits + step * call.classes : nullptr;
  if (call.rows.count == 0 || step >= call.rows.used_steps()) {
    if (gradient) team.ForEach([&](auto at) KS_INLINE_LAMBDA { at.Store(gradient, V(0)); });
    if (arrays.path.data && team.Leads()) arrays.path.Set(step, 0);
    return;
  }

  V largest(kLowest<T>), sums(0);
  team.ForEach([&](auto at)
                   KS_INLINE_LAMBDA { largest = Larger(at.LoadOr(logits, kLowest<T>), largest); });
  const T greatest = team.Max(largest);
  team.ForEach([&](auto at) KS_INLINE_LAMBDA {
    const V odds = Team::ExpOfLog(at.LoadOr(logits, kLowest<T>) - V(greatest));
    at.Prefetch(logits, call.classes);
    if (gradient) at.Store(gradient, odds), at.Prefetch(gradient, call.classes);
    sums = sums + odds;
  });
  const T sum = team.Sum(sums);
  if (team.Leads()) At<Softmax<T>>(workspace, plan.softmaxes)[step] = {greatest, sum};
  if (!gradient) return;
  const V scale(arrays.d_loss[call.rows.At(step)] / sum);
  team.ForEach([&](auto at) KS_INLINE_LAMBDA { at.Store(gradient, at.Load(gradient) * scale); });
}

}  // namespace keras_scan::ctc

#endif  // CC_KERNELS_CTC_SOFTMAX_H_
