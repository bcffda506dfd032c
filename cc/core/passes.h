// Every op as passes of the one traversal.
//
// A pass names a combiner, and says how a step is loaded into a summary and how the running summary
// is stored. Each device walks the segments and gives the pass a *site*: a vector of elements, with
//
//   at.first, at.last         whether the step opens or closes its segment, in the pass's direction
//   at.Load(p), at.Store(p, v)
//   at.Before(p), at.After(p) the neighbouring step in that direction, or 0 across a border
//   at.has_state              whether an initial state belongs to this end of the segment
//   at.LoadState(p), at.StoreState(p, v)
//
// An exclusive scan is an inclusive one that skips each segment's first step, where it calls Fill,
// and reads its input one step behind. Its gradient does the same from the other end.
//
// A pass also lists its Arrays, states aside, so that a GPU can keep a tile of each on the chip.

#ifndef CC_CORE_PASSES_H_
#define CC_CORE_PASSES_H_

#include <cstdint>
#include <type_traits>

#include "cc/core/arrays.h"
#include "cc/core/call.h"
#include "cc/core/combiners.h"

namespace keras_scan {

template <class C, class T>
struct PassTraits {
  using Combiner = C;
  using Element = T;
  // Whether Load and Store look at a site's place in its segment.
  static constexpr bool kSeesFirst = false;
  static constexpr bool kSeesLast = false;
  static constexpr bool kHasState = false;
};

template <class C, class T>
struct ScanPass : PassTraits<C, T> {
  const T* x;
  T* y;
  using Arrays = ArrayList<Replaces<&ScanPass::x, &ScanPass::y>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE auto Load(const Site& at) const {
    return C::Of(at.Load(x));
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S running) const {
    at.Store(y, C::Value(running));
  }
  template <class Site, class V = typename Site::V>
  KS_INLINE void Fill(const Site& at) const {
    at.Store(y, C::template Identity<V>().field[0]);
  }
};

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

// The gradients below run against the forward scan, so Before is step t+1 and After is step t-1.
// Each computes the adjoint l[t] = dy[t] + a[t+1] l[t+1] for its own gates a.
template <class C, class T>
struct GradientPass : PassTraits<C, T> {
  const T *x, *y, *dy;
  T* dx;

  template <class Site, class V = typename Site::V>
  KS_INLINE void Fill(const Site& at) const {
    at.Store(dx, V(0));
  }
};

// a[t] = x[t], and dx[t] = l[t] y[t-1].
template <class T>
struct ProductGradientPass : GradientPass<Affine, T> {
  static constexpr bool kSeesFirst = true, kSeesLast = true;
  using Self = ProductGradientPass;
  using Arrays =
      ArrayList<Reads<&Self::x, kBefore>, Reads<&Self::y, kAfter>, Replaces<&Self::dy, &Self::dx>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE Affine::S<V> Load(const Site& at) const {
    return {at.Before(this->x), at.Load(this->dy)};
  }
  template <class Site, class S, class V = typename Site::V>
  KS_INLINE void Store(const Site& at, S adjoint) const {
    const V product_before = Select(at.last, V(1), at.After(this->y));
    at.Store(this->dx, ProductOrZero(Affine::Value(adjoint), product_before));
  }
};

// a[t] = 0 where x[t] wins, else 1, and dx[t] = l[t] where it wins. The latest of equals wins.
template <class T>
struct ExtremumGradientPass : GradientPass<GatedSum, T> {
  static constexpr bool kSeesFirst = true;
  using Self = ExtremumGradientPass;
  using Arrays =
      ArrayList<Reads<&Self::x, kBefore>, Reads<&Self::y, kBefore>, Replaces<&Self::dy, &Self::dx>>;

  template <class V>
  static KS_INLINE auto Wins(V x, V y) {
    return (x == y) | IsNaN(x);
  }
  template <class Site, class V = typename Site::V>
  KS_INLINE GatedSum::S<V> Load(const Site& at) const {
    return {Select(Wins(at.Before(this->x), at.Before(this->y)), V(0), V(1)), at.Load(this->dy)};
  }
  template <class Site, class S, class V = typename Site::V>
  KS_INLINE void Store(const Site& at, S adjoint) const {
    const auto wins = Wins(at.Load(this->x), at.Load(this->y));
    at.Store(this->dx, Select(wins, GatedSum::Value(adjoint), V(0)));
  }
};

// A rounded y cannot give logsumexp's gradient at large magnitudes, so a first pass runs forwards
// again and keeps the running maximum m and the weight dy / s.
template <class T>
struct LogSumExpWeightsPass : PassTraits<LogSumExp, T> {
  const T *x, *dy;
  Widened<T>*maxima, *weights;
  using Self = LogSumExpWeightsPass;
  using Arrays =
      ArrayList<Reads<&Self::x>, Reads<&Self::dy>, Writes<&Self::maxima>, Writes<&Self::weights>>;

  template <class Site>
  KS_INLINE auto Load(const Site& at) const {
    return LogSumExp::Of(at.Load(x));
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S running) const {
    const auto [m, s] = running.field;
    at.Store(maxima, m);
    at.Store(weights, at.Load(dy) / s);
  }
  template <class Site>
  KS_INLINE void Fill(const Site&) const {}
};

// a[t] = exp(m[t-1] - m[t]), which LogSumExp itself applies when it joins weights under -m.
// Then dx[t] = l[t] exp(x[t] - m[t]).
template <class T>
struct LogSumExpGradientPass : GradientPass<LogSumExp, T> {
  const Widened<T>*maxima, *weights;
  using Self = LogSumExpGradientPass;
  using Arrays =
      ArrayList<Reads<&Self::maxima>, Reads<&Self::weights>, Replaces<&Self::x, &Self::dx>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE LogSumExp::S<V> Load(const Site& at) const {
    return {V(0) - at.Load(maxima), at.Load(weights)};
  }
  template <class Site, class S, class V = typename Site::V>
  KS_INLINE void Store(const Site& at, S adjoint) const {
    const V input = at.Load(this->x);
    const V share = adjoint.field[1] * ExpOfGap(input, at.Load(maxima));
    at.Store(this->dx, Select(input == V(kLowest<typename V::Scalar>), V(0), share));
  }
};

// db = l, da[t] = l[t] h[t-1], and d_initial = a[0] l[0].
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

#endif  // CC_CORE_PASSES_H_
