// The linear recurrence and its gradient, as passes of the traversal.

#ifndef CC_KERNELS_RECURRENCE_PASSES_H_
#define CC_KERNELS_RECURRENCE_PASSES_H_

#include "cc/core/pass.h"
#include "cc/kernels/scan/combiners.h"

namespace keras_scan {

// h[t] = a[t] h[t-1] + b[t]
template <class T>
struct RecurrencePass : PassTraits<Affine, T> {
  static constexpr bool kSeesFirst = true, kHasState = true;
  const T *a, *b, *initial;
  T* h;
  using Self = RecurrencePass;
  using Arrays = ArrayList<Reads<&Self::a>, Replaces<&Self::b, &Self::h>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE Affine::S<V> Load(const Site& at) const {
    const V gate = at.Load(a), input = at.Load(b);
    return {Select(at.first, V(0), gate),
            Select(at.has_state, MulAdd(gate, at.LoadState(initial), input), input)};
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S running) const {
    at.Store(h, Affine::Value(running));
  }
  template <class Site>
  KS_INLINE void Fill(const Site&) const {}
};

// The gradient runs the other way, so Before is step t+1 and After is step t-1. With the adjoint
// l[t] = dh[t] + a[t+1] l[t+1], db = l, da[t] = l[t] h[t-1], and d_initial = a[0] l[0].
template <class T>
struct RecurrenceGradientPass : PassTraits<Affine, T> {
  static constexpr bool kSeesFirst = true, kSeesLast = true, kHasState = true;
  const T *a, *h, *dh, *initial;
  T *da, *db, *d_initial;
  using Self = RecurrenceGradientPass;
  using Arrays = ArrayList<Reads<&Self::a, kBefore>, Replaces<&Self::h, &Self::da, kAfter>,
                           Replaces<&Self::dh, &Self::db>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE Affine::S<V> Load(const Site& at) const {
    return {at.Before(a), at.Load(dh)};
  }
  template <class Site, class S, class V = typename Site::V>
  KS_INLINE void Store(const Site& at, S running) const {
    const V adjoint = Affine::Value(running);
    const V by_state = ProductOrZero(adjoint, Select(at.last, at.LoadState(initial), at.After(h)));
    const V gate_gradient = Select(at.last, Select(at.has_state, by_state, V(0)), by_state);
    if (Any(at.has_state)) at.StoreState(d_initial, at.Load(a) * adjoint);
    at.Store(da, gate_gradient);
    at.Store(db, adjoint);
  }
  template <class Site>
  KS_INLINE void Fill(const Site&) const {}
};

}  // namespace keras_scan

#endif  // CC_KERNELS_RECURRENCE_PASSES_H_
