// A call of SelectChannels or SelectChannelsGrad, as its kernels see it.

#ifndef CC_KERNELS_SELECTION_CALL_H_
#define CC_KERNELS_SELECTION_CALL_H_

#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/portability.h"

namespace keras_scan::selection {

// y[o, k, i] = x[o, indices[k], i], or its gradient, which sums dy into the shape of x.
struct SelectionCall {
  explicit SelectionCall(const Call& call);

  bool is_gradient;
  DataType type;  // Only a gradient computes; a selection moves bytes.
  int element_bytes;
  View view;  // Of x: `length` counts its channels.
  IndexArray indices;

  const void* input;
  void* result;

  KS_INLINE int64_t input_channels() const { return is_gradient ? indices.size : view.length; }
  KS_INLINE int64_t result_channels() const { return is_gradient ? view.length : indices.size; }
  KS_INLINE int64_t result_size() const { return view.outer * result_channels() * view.inner; }

  // The channel that indices[k] names, or -1 if it is out of range.
  KS_INLINE int64_t Channel(int64_t k) const {
    const int64_t index = indices[k];
    if (index < -view.length || index >= view.length) return -1;
    return index < 0 ? index + view.length : index;
  }
};

}  // namespace keras_scan::selection

#endif  // CC_KERNELS_SELECTION_CALL_H_
