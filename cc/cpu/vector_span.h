// Visits arrays of one length a vector at a time. Included after simd_begin.h.

#ifndef CC_CPU_VECTOR_SPAN_H_
#define CC_CPU_VECTOR_SPAN_H_

#include "cc/cpu/lane_memory.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

// The same elements of any such array.
template <class T, bool kFull>
struct VectorSpan {
  using V = Lanes<T>;

  KS_INLINE V Load(const T* array) const { return LoadLanes<V, kFull>(array + first, count); }
  KS_INLINE void Store(T* array, V value) const { StoreLanes<kFull>(value, array + first, count); }
  // With zeros in the lanes past the arrays' end.
  KS_INLINE V Own(V value) const {
    return kFull ? value : V(hn::IfThenElseZero(hn::FirstN(typename V::Tag(), count), value.raw));
  }

  int64_t first, count;
};

template <class T, class Visitor>
KS_INLINE void ForEachVector(int64_t length, Visitor visit) {
  constexpr int64_t kLanes = Lanes<T>::kCount;
  int64_t first = 0;
  for (; first + kLanes <= length; first += kLanes) visit(VectorSpan<T, true>{first, kLanes});
  if (first < length) visit(VectorSpan<T, false>{first, length - first});
}

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_CPU_VECTOR_SPAN_H_
