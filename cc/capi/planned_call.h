// What stands behind a KerasScanPlan.

#ifndef CC_CAPI_PLANNED_CALL_H_
#define CC_CAPI_PLANNED_CALL_H_

#include <vector>

#include "cc/capi/keras_scan.h"
#include "cc/core/call.h"

namespace keras_scan::capi {

struct PlannedCall : KerasScanPlan {
  explicit PlannedCall(const OpSpec& spec) : attributes(spec.attributes), call(spec, attributes) {}

  Attributes attributes;
  Call call;
  std::vector<KerasScanResult> described_results;
};

inline const Call& CallOf(const KerasScanPlan* plan) {
  return static_cast<const PlannedCall*>(plan)->call;
}

// The plan's call, on these buffers.
const Call& Placed(KerasScanPlan* plan, void* const* buffers);

KerasScanError Report(Error error);
KerasScanError ReportUnknownOp(const char* op);

}  // namespace keras_scan::capi

#endif  // CC_CAPI_PLANNED_CALL_H_
