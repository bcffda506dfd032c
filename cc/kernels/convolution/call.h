// A call of CausalConv or its gradient, as its kernels see it. spec.cc has the shapes.

#ifndef CC_KERNELS_CONVOLUTION_CALL_H_
#define CC_KERNELS_CONVOLUTION_CALL_H_

#include <cstdint>

#include "cc/core/call.h"
#include "cc/core/rows.h"

namespace keras_scan::convolution {

struct ConvolutionCall {
  explicit ConvolutionCall(const Call& call);

  // A gradient's workspace has this many sums for each part: the kernel's, and then the bias's.
  KS_INLINE int64_t sums() const { return (reach + 2) * channels; }

  bool is_gradient;
  int element_bytes;
  Rows rows;
  int64_t channels;
  int64_t reach;  // The earlier steps that an output reads, and so those in a state.
};

// Those that the op does not have are null.
template <class T>
struct Arrays {
  explicit Arrays(const Call& call);

  const T *x, *kernel, *bias, *initial_state, *dy, *d_final_state;
  T *y, *final_state, *d_x, *d_kernel, *d_bias, *d_initial_state;
};

}  // namespace keras_scan::convolution

#endif  // CC_KERNELS_CONVOLUTION_CALL_H_
