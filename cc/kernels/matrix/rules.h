// One step of each recurrence, and of its gradient, for both devices. step.h says what they use.
//
// A rule is made for a step, from what Recall read in the old state. Then
//
//   Next(key, old)   gives a key's new entries
//   Back(old, dy)    takes the adjoint from after the step to before it, and gives the gradients
//
// TakeStep does what all share: y = q S, and the gradient of q.

#ifndef CC_KERNELS_MATRIX_RULES_H_
#define CC_KERNELS_MATRIX_RULES_H_

#include <cstdint>

#include "cc/kernels/matrix/step.h"

namespace keras_scan::matrix {

template <class At>
struct RuleBase {
  using T = typename At::T;
  using V = typename At::V;
  using L = typename V::Lanes;
  static constexpr bool kHasRates = false;

  KS_IN_KERNEL static V Recall(const At&, const T*) { return V(0); }

  KS_IN_KERNEL explicit RuleBase(const At& at)
      : at(at), q(at.Find(kQ)), k(at.Find(kK)), adjoint(at.Near(kAdjoint)) {}

  // The adjoint of the new state, with what this step's output adds.
  KS_IN_KERNEL V Adjoint(int64_t key, const V& dy) const {
    return MulAdd(V(q[key]), dy, at.tile.Get(adjoint, key));
  }

  const At& at;
  const T *q, *k;
  T* adjoint;
};

#define KS_USING_RULE_BASE     \
  using Base = RuleBase<At>;   \
  using T = typename At::T;    \
  using V = typename At::V;    \
  using L = typename V::Lanes; \
  using Base::adjoint, Base::Adjoint, Base::at, Base::k

// S = decay S + k v
template <class At>
struct Linear : RuleBase<At> {
  KS_USING_RULE_BASE;

  KS_IN_KERNEL Linear(const At& step, const V&)
      : Base(step), decay(step.decays()), v(step.Load(kV)) {}

  KS_IN_KERNEL V Next(int64_t key, const V& old) const {
    return MulAdd(V(k[key]), v, decay[key] * old);
  }

  KS_IN_KERNEL void Back(const T* old, const V& dy) const {
    const auto visit = [&](int64_t key, V* sums, L* dots) KS_INLINE_LAMBDA {
      const V l = Adjoint(key, dy);
      sums[0] = MulAdd(V(k[key]), l, sums[0]);
      dots[0] = Dot(l, v);
      dots[1] = Dot(l, at.tile.Get(old, key));
      at.tile.Set(adjoint, key, decay[key] * l);
    };
    const auto sums = at.tile.template OverKeys<1>(visit, at.TotalOf(kDK), at.TotalOf(kDDecay));
    at.Store(at.arrays.d_v, sums.at[0]);
  }

  typename At::Decays decay;
  V v;
};

// S = decay S + k v + b r, where r = a S
template <class At>
struct LowRank : Linear<At> {
  KS_USING_RULE_BASE;
  using Linear<At>::decay, Linear<At>::v;

  KS_IN_KERNEL static V Recall(const At& step, const T* old) {
    const T* const a = step.Find(kA);
    const auto visit = [&](int64_t key, V* sums, L*) KS_INLINE_LAMBDA {
      sums[0] = MulAdd(V(a[key]), step.tile.Get(old, key), sums[0]);
    };
    return step.tile.template OverKeys<1>(visit).at[0];
  }

  KS_IN_KERNEL LowRank(const At& step, const V& recalled)
      : Linear<At>(step, recalled), a(step.Find(kA)), b(step.Find(kB)), r(recalled) {}

  KS_IN_KERNEL V Next(int64_t key, const V& old) const {
    return MulAdd(V(b[key]), r, Linear<At>::Next(key, old));
  }

  KS_IN_KERNEL void Back(const T* old, const V& dy) const {
    const auto to_inputs = [&](int64_t key, V* sums, L* dots) KS_INLINE_LAMBDA {
      const V l = Adjoint(key, dy);
      at.tile.Set(adjoint, key, l);
      sums[0] = MulAdd(V(k[key]), l, sums[0]);
      sums[1] = MulAdd(V(b[key]), l, sums[1]);
      dots[0] = Dot(l, v);
      dots[1] = Dot(l, r);
    };
    const auto sums = at.tile.template OverKeys<2>(to_inputs, at.TotalOf(kDK), at.TotalOf(kDB));
    at.Store(at.arrays.d_v, sums.at[0]);
    const V dr = sums.at[1];
    const auto to_state = [&](int64_t key, V*, L* dots) KS_INLINE_LAMBDA {
      const V l = at.tile.Get(adjoint, key), s = at.tile.Get(old, key);
      dots[0] = Dot(s, dr);
      dots[1] = Dot(s, l);
      at.tile.Set(adjoint, key, MulAdd(V(a[key]), dr, decay[key] * l));
    };
    at.tile.template OverKeys<0>(to_state, at.TotalOf(kDA), at.TotalOf(kDDecay));
  }

  const T *a, *b;
  V r;
};

// S = decay S + k u, where u = beta (v - r) and r = k (decay S)
template <class At>
struct Delta : RuleBase<At> {
  KS_USING_RULE_BASE;

  KS_IN_KERNEL static V Recall(const At& step, const T* old) {
    const T* const keys = step.Find(kK);
    const auto decays = step.decays();
    const auto visit = [&](int64_t key, V* sums, L*) KS_INLINE_LAMBDA {
      sums[0] = MulAdd(V(keys[key]) * decays[key], step.tile.Get(old, key), sums[0]);
    };
    return step.tile.template OverKeys<1>(visit).at[0];
  }

  KS_IN_KERNEL Delta(const At& step, const V& recalled)
      : Base(step),
        decay(step.decays()),
        beta(*step.Find(kBeta)),
        error(step.Load(kV) - recalled),
        u(V(beta) * error) {}

  KS_IN_KERNEL V Next(int64_t key, const V& old) const {
    return MulAdd(V(k[key]), u, decay[key] * old);
  }

  KS_IN_KERNEL void Back(const T* old, const V& dy) const {
    const auto to_inputs = [&](int64_t key, V* sums, L*) KS_INLINE_LAMBDA {
      const V l = Adjoint(key, dy);
      at.tile.Set(adjoint, key, l);
      sums[0] = MulAdd(V(k[key]), l, sums[0]);
    };
    const V du = at.tile.template OverKeys<1>(to_inputs).at[0], dr = V(-beta) * du;
    at.Store(at.arrays.d_v, V(beta) * du);
    at.tile.AddUp(at.summed[kDBeta] + at.of_head, Dot(du, error));
    const auto to_state = [&](int64_t key, V*, L* dots) KS_INLINE_LAMBDA {
      const V l = at.tile.Get(adjoint, key), s = at.tile.Get(old, key), factor = decay[key];
      const V of_decayed = MulAdd(V(k[key]), dr, l);
      dots[0] = MulAdd(factor.at[0], Dot(s, dr), Dot(l, u));
      dots[1] = Dot(of_decayed, s);
      at.tile.Set(adjoint, key, factor * of_decayed);
    };
    at.tile.template OverKeys<0>(to_state, at.TotalOf(kDK), at.TotalOf(kDDecay));
  }

  typename At::Decays decay;
  T beta;
  V error, u;
};

// S = exp(delta rates) S + k u, where u = delta v
template <class At>
struct Selective : RuleBase<At> {
  KS_USING_RULE_BASE;
  static constexpr bool kHasRates = true;

  KS_IN_KERNEL Selective(const At& step, const V&)
      : Base(step),
        rates(step.Near(kRates)),
        delta(step.Load(kDelta)),
        in_bits(V(1.442695040888963407) * delta),
        u(delta * step.Load(kV)) {}

  KS_IN_KERNEL V Next(int64_t key, const V& old) const {
    return MulAdd(Exp2(in_bits * at.tile.Get(rates, key)), old, V(k[key]) * u);
  }

  KS_IN_KERNEL void Back(const T* old, const V& dy) const {
    T* const d_rates = at.Near(kRatesGradient);
    const auto visit = [&](int64_t key, V* sums, L* dots) KS_INLINE_LAMBDA {
      const V l = Adjoint(key, dy), rate = at.tile.Get(rates, key);
      const V before = Exp2(in_bits * rate) * l, d_exponent = before * at.tile.Get(old, key);
      sums[0] = MulAdd(V(k[key]), l, sums[0]);
      sums[1] = MulAdd(rate, d_exponent, sums[1]);
      dots[0] = Dot(l, u);
      at.tile.Set(d_rates, key, MulAdd(delta, d_exponent, at.tile.Get(d_rates, key)));
      at.tile.Set(adjoint, key, before);
    };
    const auto sums = at.tile.template OverKeys<2>(visit, at.TotalOf(kDK));
    at.Store(at.arrays.d_v, delta * sums.at[0]);
    at.Store(at.arrays.d_delta, MulAdd(at.Load(kV), sums.at[0], sums.at[1]));
  }

  const T* rates;
  V delta, in_bits, u;  // The second is delta / ln 2.
};

#undef KS_USING_RULE_BASE

// What a step gives besides its new state.
enum Output { kNothing, kY, kQueryGradient };

template <Output kOutput, class Rule, class T = typename Rule::T>
KS_IN_KERNEL void TakeStep(const Rule& rule, const T* from, T* to) {
  using V = typename Rule::V;
  const auto& at = rule.at;
  const V dy = kOutput == kQueryGradient ? at.Load(kDy) : V(0);
  const auto visit = [&](int64_t key, V* sums, typename V::Lanes* dots) KS_INLINE_LAMBDA {
    const V next = rule.Next(key, at.tile.Get(from, key));
    at.tile.Set(to, key, next);
    if constexpr (kOutput == kY) sums[0] = MulAdd(V(rule.q[key]), next, sums[0]);
    if constexpr (kOutput == kQueryGradient) dots[0] = Dot(next, dy);
  };
  if constexpr (kOutput == kY) {
    at.Store(at.arrays.y, at.tile.template OverKeys<1>(visit).at[0]);
  } else if constexpr (kOutput == kQueryGradient) {
    at.tile.template OverKeys<0>(visit, at.TotalOf(kDQ));
  } else {
    at.tile.template OverKeys<0>(visit);
  }
}

// A rule as a type, before its device is known.
template <template <class> class Rule>
struct RuleName {
  template <class At>
  using On = Rule<At>;
};

// Calls `visit` with the name of the call's rule, and its arrays.
template <class Visitor>
void VisitRule(const MatrixCall& call, const Call& buffers, Visitor visit) {
  const auto with_arrays = [&](auto name) {
    VisitArrays<Arrays>(buffers, [&](const auto& arrays) { visit(name, arrays); });
  };
  switch (call.kind) {
    case Kind::kLinear:
      return with_arrays(RuleName<Linear>());
    case Kind::kLowRank:
      return with_arrays(RuleName<LowRank>());
    case Kind::kDelta:
      return with_arrays(RuleName<Delta>());
    case Kind::kSelective:
      return with_arrays(RuleName<Selective>());
  }
}

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_RULES_H_
