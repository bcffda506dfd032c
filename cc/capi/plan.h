// For bindings that are written in C++: a plan that frees itself, and a view of any thread pool.

#ifndef CC_CAPI_PLAN_H_
#define CC_CAPI_PLAN_H_

#include <memory>
#include <vector>

#include "cc/capi/keras_scan.h"

namespace keras_scan {

struct PlanDeleter {
  void operator()(KerasScanPlan* plan) const { KerasScanFreePlan(plan); }
};
using Plan = std::unique_ptr<KerasScanPlan, PlanDeleter>;

inline KerasScanError MakePlan(const char* op, const std::vector<KerasScanAttribute>& attributes,
                               const std::vector<KerasScanOperand>& operands, Plan& plan) {
  KerasScanPlan* made = nullptr;
  const KerasScanError error = KerasScanMakePlan(op, attributes.data(), attributes.size(),
                                                 operands.data(), operands.size(), &made);
  plan.reset(made);
  return error;
}

template <class Pool>
KerasScanThreads ThreadsOf(Pool& pool, int count) {
  return {count, &pool, [](void* pool, void (*task)(void*), void* argument) {
            static_cast<Pool*>(pool)->Schedule([=] { task(argument); });
          }};
}

}  // namespace keras_scan

#endif  // CC_CAPI_PLAN_H_
