// One element of a tile in shared memory, as a pass of cc/core/pass.h sees it.

#ifndef CC_CUDA_LANE_SITE_CUH_
#define CC_CUDA_LANE_SITE_CUH_

#include <cstdint>

#include "cc/cuda/lane_number.cuh"

namespace keras_scan::cuda {

template <class Scalar>
struct Site {
  using V = Number<Scalar>;
  int offset, stride;
  bool is_skipped;
  Truth first, last, has_state = {false};
  int64_t state_offset = 0;  // States stay in device memory.

  // clang-format off
  template <class T> KS_INLINE V Load(const T* p) const { return V(Convert<Scalar>(p[offset])); }
  template <class T> KS_INLINE V Before(const T* p) const { return first.value ? V(0) : Load(p - stride); }
  template <class T> KS_INLINE V After(const T* p) const { return last.value ? V(0) : Load(p + stride); }
  template <class T> KS_INLINE void Store(T* p, V v) const { p[offset] = Convert<T>(v.value); }
  // clang-format on

  template <class T>
  KS_INLINE V LoadState(const T* p) const {
    return V(has_state.value ? Convert<Scalar>(p[state_offset]) : 0);
  }
  template <class T>
  KS_INLINE void StoreState(T* p, V v) const {
    p[state_offset] = Convert<T>(v.value);
  }
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LANE_SITE_CUH_
