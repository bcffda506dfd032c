// A call of a scan or its gradient, as its kernels see it.

#ifndef CC_KERNELS_SCAN_CALL_H_
#define CC_KERNELS_SCAN_CALL_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "cc/core/call.h"
#include "cc/core/job.h"
#include "cc/core/route.h"
#include "cc/core/segmented_axis.h"

namespace keras_scan::scan {

template <class T>
struct Arrays {
  const T *x, *y, *dy;  // Only a gradient reads y and dy.
  T* result;            // y, or dx.
};

struct ScanCall {
  explicit ScanCall(const Call& call);

  template <class T>
  Arrays<T> As() const {
    return {static_cast<const T*>(arrays.x), static_cast<const T*>(arrays.y),
            static_cast<const T*>(arrays.dy), static_cast<T*>(arrays.result)};
  }

  std::string_view combiner;
  bool is_gradient;
  Element element;
  Route route;  // Of the forward scan, in a gradient too.
  int64_t lag;  // In an exclusive scan, x[i] first counts in y[i + lag].
  Arrays<void> arrays;
  StateBuffers states;
  std::optional<int64_t*> indices;
};

Job JobOf(const ScanCall& call);

}  // namespace keras_scan::scan

#endif  // CC_KERNELS_SCAN_CALL_H_
