// The linear recurrence and its gradient, as passes of the traversal. G is the gates' type, and
// Gates a pointer to them, or Broadcasted.

#ifndef CC_KERNELS_RECURRENCE_PASSES_H_
#define CC_KERNELS_RECURRENCE_PASSES_H_

#include <type_traits>

#include "cc/core/pass.h"
#include "cc/kernels/scan/combiners.h"

namespace keras_scan {

// h[t] = a[t] h[t-1] + b[t]
template <class T, class G, class Gates>
struct RecurrencePass : PassTraits<Affine, T> {
  static constexpr bool kSeesFirst = true;
  Gates a;
  const T* b;
  T* h;
  States<T> initial;
  using Self = RecurrencePass;
  using Arrays = ArrayList<Reads<&Self::a>, Replaces<&Self::b, &Self::h>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE Affine::S<V> Load(const Site& at) const {
    const V gate = at.Load(a);
    V input = at.Load(b);
    if (Any(at.has_state)) input = MulAdd(gate, initial.Load(at), input);
    return {ZeroWhere(at.first, gate), input};
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S running) const {
    at.Store(h, Affine::Value(running));
  }
  template <class Site>
  KS_INLINE void Fill(const Site&) const {}
};

// One step's share in the gradient of its gate, l[t] h[t-1]. The site is of a backward walk.
template <class Site, class V, class T>
KS_INLINE V GateGradient(const Site& at, V adjoint, V h_before, const States<T>& initial) {
  if (Any(at.has_state)) return ProductOrZero(adjoint, Conjugate(initial.Load(at)));
  return ZeroWhere(at.last, ProductOrZero(adjoint, Conjugate(h_before)));
}

// The gradient runs the other way, so Before is step t+1 and After is step t-1. With the adjoint
// l[t] = dh[t] + a[t+1] l[t+1], db = l and d_initial = a[0] l[0]. Complex factors are conjugated,
// as TensorFlow has it.
template <class T, class G, class Gates>
struct RecurrenceGradientPass : PassTraits<Affine, T> {
  static constexpr bool kSeesFirst = true, kSeesLast = true;
  static constexpr Route::StateEnd kStateEnd = Route::kStateAtLast;
  Gates a;
  const T* dh;
  T* db;
  States<T> initial, d_initial;
  // Null for gates that repeat, whose shares are summed afterwards.
  const T* h = nullptr;
  G* da = nullptr;
  using Self = RecurrenceGradientPass;
  template <class... ForGates>
  using ArraysWith =
      ArrayList<Reads<&Self::a, kBefore>, Replaces<&Self::dh, &Self::db>, ForGates...>;
  using Arrays =
      std::conditional_t<std::is_same_v<T, G>, ArraysWith<Replaces<&Self::h, &Self::da, kAfter>>,
                         ArraysWith<Reads<&Self::h, kAfter>, Writes<&Self::da>>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE Affine::S<V> Load(const Site& at) const {
    return {Conjugate(at.Before(a)), at.Load(dh)};
  }
  template <class Site, class S, class V = typename Site::V>
  KS_INLINE void Store(const Site& at, S running) const {
    const V adjoint = Affine::Value(running);
    if (Any(at.has_state)) d_initial.Store(at, Conjugate(at.Load(a)) * adjoint);
    if (da) at.Store(da, GateGradient(at, adjoint, at.After(h), initial));
    at.Store(db, adjoint);
  }
  template <class Site>
  KS_INLINE void Fill(const Site&) const {}
};

// What the gradient of gates that repeat is summed from, once the pass has given db.
template <class T, class G>
struct GateShares {
  const T *h, *db;
  States<T> initial;
  G* da;
};

}  // namespace keras_scan

#endif  // CC_KERNELS_RECURRENCE_PASSES_H_
