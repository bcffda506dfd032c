// Asks the cache for the memory that a pass will use at some offset.

#ifndef CC_CORE_PREFETCH_H_
#define CC_CORE_PREFETCH_H_

#include <cstdint>

#include "cc/core/pass.h"
#include "cc/core/portability.h"

namespace keras_scan {

// A hint may lie outside the array, where pointer arithmetic may not.
template <class T>
KS_INLINE void PrefetchAt(const T* array, int64_t offset, int64_t ahead = 0) {
  uintptr_t start = reinterpret_cast<uintptr_t>(array) + ahead * sizeof(T);
  asm("" : "+r"(start));  // Or GCC would add `ahead` again in each turn of a loop.
  __builtin_prefetch(reinterpret_cast<const void*>(start + offset * sizeof(T)));
}

// A site whose loads and stores are hints. The compiler drops the pass's arithmetic.
template <class Vector, class Condition>
struct PrefetchSite {
  using V = Vector;
  int64_t offset, ahead;
  Condition first = {}, last = {}, has_state = {};
  V position = V(0);

  template <class T>
  KS_INLINE V Load(const T* p) const {
    PrefetchAt(p, offset, ahead);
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

// What the pass's Load and its Store will use may be asked for at different distances.
template <class V, class Condition, class Pass>
KS_INLINE void Prefetch(const Pass& pass, int64_t offset, int64_t for_load, int64_t for_store) {
  using Site = PrefetchSite<V, Condition>;
  pass.Store(Site{offset, for_store}, pass.Load(Site{offset, for_load}));
}

}  // namespace keras_scan

#endif  // CC_CORE_PREFETCH_H_
