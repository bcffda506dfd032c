// The scans and their gradients, as passes of the traversal. cc/core/pass.h says what a site gives.
//
// An exclusive scan is an inclusive one that skips each segment's first step, where it calls Fill,
// and reads its input one step behind. Its gradient does the same from the other end.

#ifndef CC_KERNELS_SCAN_PASSES_H_
#define CC_KERNELS_SCAN_PASSES_H_

#include "cc/core/pass.h"
#include "cc/kernels/scan/combiners.h"

namespace keras_scan {

// The aggregate of a step, after that of any state that enters there.
template <class C, class T, class Site>
KS_INLINE auto StepOf(const Site& at, const T* x, const States<T>& initial) {
  auto step = C::Of(at.Load(x));
  return Any(at.has_state) ? C::Join(C::Of(initial.Load(at)), step) : step;
}

// The first output of an exclusive scan.
template <class C, class T, class Site, class V = typename Site::V>
KS_INLINE V StartOf(const Site& at, const States<T>& initial) {
  return Select(at.has_state, initial.Load(at), C::template Identity<V>().field[0]);
}

template <class C, class T>
struct ScanPass : PassTraits<C, T> {
  const T* x;
  T* y;
  States<T> initial;
  using Arrays = ArrayList<Replaces<&ScanPass::x, &ScanPass::y>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE auto Load(const Site& at) const {
    return StepOf<C>(at, x, initial);
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S running) const {
    at.Store(y, C::Value(running));
  }
  template <class Site, class V = typename Site::V>
  KS_INLINE void Fill(const Site& at) const {
    at.Store(y, StartOf<C>(at, initial));
  }
};

// The scan of the extremum E, and where each of its values stands.
template <class E, class T>
struct IndexedScanPass : PassTraits<WithPosition<E>, T> {
  const T* x;
  T* y;
  int64_t* indices;
  States<T> initial;
  int lag;  // From the position that is read to the one that is written.
  using Self = IndexedScanPass;
  using Arrays = ArrayList<Replaces<&Self::x, &Self::y>, Writes<&Self::indices>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE Aggregate<V, 2> Load(const Site& at) const {
    const Aggregate<V, 2> step{at.Load(x), at.position - V(lag)};
    return Any(at.has_state) ? WithPosition<E>::Join({initial.Load(at), V(-1)}, step) : step;
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S running) const {
    at.Store(y, running.field[0]);
    at.Store(indices, running.field[1]);
  }
  template <class Site, class V = typename Site::V>
  KS_INLINE void Fill(const Site& at) const {
    V start = StartOf<E>(at, initial);
    if constexpr (std::is_integral_v<T>) {  // Their lanes may have infinities.
      start = Larger(Smaller(start, V(kHighest<T>)), V(kLowest<T>));
    }
    Store(at, Aggregate<V, 2>{start, V(-1)});
  }
};

// The gradients below run against the forward scan, so Before is step t+1 and After is step t-1.
// Each computes the adjoint l[t] = dy[t] + a[t+1] l[t+1] for its own gates a. An initial state is
// given a[0] l[0].
template <class C, class T>
struct GradientPass : PassTraits<C, T> {
  static constexpr Route::StateEnd kStateEnd = Route::kStateAtLast;
  const T *x, *y, *dy;
  T* dx;
  States<T> initial, d_initial;
  const T* unshifted_dy;  // Null unless the scan is exclusive, so that its first y is the state.

  template <class Site, class V = typename Site::V>
  KS_INLINE void Fill(const Site& at) const {
    at.Store(dx, V(0));
    if (Any(at.has_state)) GiveState(at, V(0));
  }
  template <class Site, class V>
  KS_INLINE void GiveState(const Site& at, V share) const {
    d_initial.Store(at, unshifted_dy ? share + at.LoadAtState(unshifted_dy) : share);
  }
};

// a[t] = 1, and dx[t] = l[t].
template <class T>
struct SumGradientPass : GradientPass<Sum, T> {
  using Arrays = ArrayList<Replaces<&SumGradientPass::dy, &SumGradientPass::dx>>;

  template <class Site>
  KS_INLINE auto Load(const Site& at) const {
    return Sum::Of(at.Load(this->dy));
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S adjoint) const {
    if (Any(at.has_state)) this->GiveState(at, Sum::Value(adjoint));
    at.Store(this->dx, Sum::Value(adjoint));
  }
};

// a[t] = x[t], and dx[t] = l[t] y[t-1]. Complex factors are conjugated, as TensorFlow has it.
template <class T>
struct ProductGradientPass : GradientPass<Affine, T> {
  static constexpr bool kSeesFirst = true, kSeesLast = true;
  using Self = ProductGradientPass;
  using Arrays =
      ArrayList<Reads<&Self::x, kBefore>, Reads<&Self::y, kAfter>, Replaces<&Self::dy, &Self::dx>>;

  template <class Site, class V = typename Site::V>
  KS_INLINE Affine::S<V> Load(const Site& at) const {
    return {Conjugate(at.Before(this->x)), at.Load(this->dy)};
  }
  template <class Site, class S, class V = typename Site::V>
  KS_INLINE void Store(const Site& at, S adjoint) const {
    const V l = Affine::Value(adjoint);
    if (Any(at.has_state)) this->GiveState(at, ProductOrZero(l, Conjugate(at.Load(this->x))));
    const V before = Select(at.last, StartOf<Product>(at, this->initial), at.After(this->y));
    at.Store(this->dx, ProductOrZero(l, Conjugate(before)));
  }
};

// a[t] = 0 where x[t] wins, else 1, and dx[t] = l[t] where it wins. The latest of equals wins.
template <class T>
struct ExtremumGradientPass : GradientPass<RestartingSum, T> {
  static constexpr bool kSeesFirst = true;
  using Self = ExtremumGradientPass;
  using Arrays =
      ArrayList<Reads<&Self::x, kBefore>, Reads<&Self::y, kBefore>, Replaces<&Self::dy, &Self::dx>>;

  template <class V>
  static KS_INLINE auto Wins(V x, V y) {
    return (x == y) | IsNaN(x);
  }
  template <class Site, class V = typename Site::V>
  KS_INLINE RestartingSum::S<V> Load(const Site& at) const {
    return {ZeroUnless(Wins(at.Before(this->x), at.Before(this->y)), V::Flag()), at.Load(this->dy)};
  }
  template <class Site, class S, class V = typename Site::V>
  KS_INLINE void Store(const Site& at, S adjoint) const {
    const auto wins = Wins(at.Load(this->x), at.Load(this->y));
    if (Any(at.has_state)) this->GiveState(at, ZeroWhere(wins, RestartingSum::Value(adjoint)));
    at.Store(this->dx, ZeroUnless(wins, RestartingSum::Value(adjoint)));
  }
};

// A rounded y cannot give logsumexp's gradient at large magnitudes, so a first pass runs forwards
// again and keeps the running maximum m and the weight dy / s.
template <class T>
struct LogSumExpWeightsPass : PassTraits<LogSumExp, T> {
  const T *x, *dy;
  Widened<T>*maxima, *weights;
  States<T> initial;
  using Self = LogSumExpWeightsPass;
  using Arrays =
      ArrayList<Reads<&Self::x>, Reads<&Self::dy>, Writes<&Self::maxima>, Writes<&Self::weights>>;

  template <class Site>
  KS_INLINE auto Load(const Site& at) const {
    return StepOf<LogSumExp>(at, x, initial);
  }
  template <class Site, class S>
  KS_INLINE void Store(const Site& at, S running) const {
    const auto& [m, s] = running.field;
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
    const V l = adjoint.field[1], m = at.Load(maxima);
    if (Any(at.has_state)) this->GiveState(at, Share(l, this->initial.Load(at), m));
    at.Store(this->dx, Share(l, at.Load(this->x), m));
  }
  template <class V>
  static KS_INLINE V Share(V l, V input, V m) {
    return ZeroWhere(input == V(kLowest<typename V::Scalar>), l * ExpOfGap(input, m));
  }
};

}  // namespace keras_scan

#endif  // CC_KERNELS_SCAN_PASSES_H_
