// The scans and their gradients, as passes of the traversal. cc/core/pass.h says what a site gives.
//
// An exclusive scan is an inclusive one that skips each segment's first step, where it calls Fill,
// and reads its input one step behind. Its gradient does the same from the other end.

#ifndef CC_KERNELS_SCAN_PASSES_H_
#define CC_KERNELS_SCAN_PASSES_H_

#include "cc/core/pass.h"
#include "cc/kernels/scan/combiners.h"

namespace keras_scan {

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

}  // namespace keras_scan

#endif  // CC_KERNELS_SCAN_PASSES_H_
