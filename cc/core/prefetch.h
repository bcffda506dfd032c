// Asks the cache for the memory that a pass will use at some offset.

#ifndef CC_CORE_PREFETCH_H_
#define CC_CORE_PREFETCH_H_

#include <cstdint>

#include "cc/core/pass.h"
#include "cc/core/portability.h"

namespace keras_scan {

// A hint may lie outside the array, where pointer arithmetic may not.
template <class T>
KS_INLINE void PrefetchAt(const T* array, int64_t offset) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(array) + offset * sizeof(T)));
}

// A site whose loads and stores are hints. The compiler drops the pass's arithmetic.
template <class Vector, class Condition>
struct PrefetchSite {
  using V = Vector;
  int64_t offset;
  Condition first = {}, last = {}, has_state = {};
  V position = V(0);

  template <class T>
  KS_INLINE V Load(const T* p) const {
    PrefetchAt(p, offset);
    return V(0);
  }

  // One that is smaller than the tensor is left to the hardware.
  template <class T>
  KS_INLINE V Load(const Broadcasted<T>& array) const {
    return array.broadcast ? V(0) : Load(array.data);
  }

  // A CPU reads a cache line before it writes to it.
  template <class T>
  KS_INLINE void Store(T* p, V) const {
    Load(p);
  }

  // clang-format off
  template <class Array> KS_INLINE V Before(const Array& p) const { return Load(p); }
  template <class T> KS_INLINE V After(const T* p) const { return Load(p); }
  template <class T> KS_INLINE V LoadState(const T*) const { return V(0); }
  template <class T> KS_INLINE V LoadAtState(const T*) const { return V(0); }
  template <class T> KS_INLINE void StoreState(T*, V) const {}
  // clang-format on
};

template <class V, class Condition, class Pass>
KS_INLINE void Prefetch(const Pass& pass, int64_t offset) {
  const PrefetchSite<V, Condition> at{offset};
  pass.Store(at, pass.Load(at));
}

}  // namespace keras_scan

#endif  // CC_CORE_PREFETCH_H_
