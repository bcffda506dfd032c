// One vector of elements, as a pass of cc/core/pass.h sees it.
// Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_SITE_H_
#define CC_CPU_VECTOR_SITE_H_

#include "cc/cpu/lanes.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Mask, class V, int kFields>
KS_INLINE Summary<V, kFields> SelectSummary(Mask mask, Summary<V, kFields> yes,
                                            Summary<V, kFields> no) {
  KS_UNROLL for (int f = 0; f < kFields; ++f) no.field[f] = Select(mask, yes.field[f], no.field[f]);
  return no;
}

// Its lanes all stand alike in their segment.
template <class Vector, bool kFull>
struct Site {
  using V = Vector;
  int64_t offset, count, stride;
  Uniform first = {false}, last = {false}, has_state = {false};
  int64_t state_offset = 0;

  // clang-format off
  template <class T> KS_INLINE V Load(const T* p) const { return LoadLanes<V, kFull>(p + offset, count); }
  template <class T> KS_INLINE V Before(const T* p) const { return first ? V(0) : Load(p - stride); }
  template <class T> KS_INLINE V After(const T* p) const { return last ? V(0) : Load(p + stride); }
  template <class T> KS_INLINE void Store(T* p, V v) const { StoreLanes<kFull>(v, p + offset, count); }
  // clang-format on

  template <class T>
  KS_INLINE V LoadState(const T* p) const {
    return has_state ? LoadLanes<V, kFull>(p + state_offset, count) : V(0);
  }
  template <class T>
  KS_INLINE void StoreState(T* p, V v) const {
    StoreLanes<kFull>(v, p + state_offset, count);
  }

  // Joins what came before the site to the running summaries of its own steps.
  template <class C, class S>
  KS_INLINE S Continue(S carry, S scanned) const {
    return C::Join(carry, scanned);
  }
};

// Its lanes belong to several segments, none with a state. It reads across borders and discards
// what it finds there, so it must not lie at the tensor's edge.
template <class V>
struct SharedSite : Site<V, false> {
  typename V::Mask first, last;
  typename V::Indices depth;  // Steps since each lane's segment began.
  typename V::Mask began_here;

  // clang-format off
  template <class T> KS_INLINE V Before(const T* p) const { return Select(first, V(0), this->Load(p - this->stride)); }
  template <class T> KS_INLINE V After(const T* p) const { return Select(last, V(0), this->Load(p + this->stride)); }
  // clang-format on

  template <class C, class S>
  KS_INLINE S Continue(S carry, S scanned) const {
    return SelectSummary(began_here, scanned, C::Join(carry, scanned));
  }
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_SITE_H_
