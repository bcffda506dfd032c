// One element of a tile in shared memory, as a pass of cc/core/pass.h sees it.

#ifndef CC_CUDA_LANE_SITE_CUH_
#define CC_CUDA_LANE_SITE_CUH_

#include <cstdint>

#include "cc/core/pass.h"
#include "cc/cuda/lane_number.cuh"

namespace keras_scan::cuda {

template <class Scalar>
struct Site {
  using V = NumberFor<Scalar>;
  int offset, stride;
  bool is_skipped;
  Truth first, last, has_state = {false};
  // In device memory, where states stay: of the state, and of the site itself.
  int64_t state_offset = 0, tensor_offset = 0;
  V position = V(0);

  // clang-format off
  template <class T> KS_INLINE V Load(const T* p, int shift = 0) const { return NumberOf<V>(p[offset + shift]); }
  template <class T> KS_INLINE V Load(Broadcasted<T> staged, int shift = 0) const { return Load(staged.data, shift); }
  template <class Array> KS_INLINE V Before(const Array& p) const { return first.value ? V(0) : Load(p, -stride); }
  template <class T> KS_INLINE V After(const T* p) const { return last.value ? V(0) : Load(p, stride); }
  template <class T> KS_INLINE void Store(T* p, V v) const { p[offset] = ElementOf<T>(v); }

  template <class T> KS_INLINE V LoadState(const T* p) const { return has_state.value ? NumberOf<V>(p[state_offset]) : V(0); }
  template <class T> KS_INLINE V LoadAtState(const T* p) const { return NumberOf<V>(p[tensor_offset]); }
  template <class T> KS_INLINE void StoreState(T* p, V v) const { p[state_offset] = ElementOf<T>(v); }
  // clang-format on
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LANE_SITE_CUH_
