// kChunk steps of a tile at once, for the linear and the delta rule with one decay for a head.
//
// Step by step, every entry of the state is loaded and stored for a few multiply-adds. But with
// u[s] what step s writes, and D[t][s] the product of the decays after s up to t,
//
//   S[t] = D[t][start] S + sum over s <= t of D[t][s] outer(k[s], u[s])
//
// So a block touches its first state S only in a few products, and the rest is in triangles of
// kChunk by kChunk. Nothing is divided, and no later step is read for an earlier one.
//
// Included after simd_begin.h.

#ifndef CC_KERNELS_MATRIX_CPU_BLOCK_H_
#define CC_KERNELS_MATRIX_CPU_BLOCK_H_

#include <algorithm>
#include <cmath>

#include "cc/kernels/matrix/cpu_products.h"

namespace keras_scan::matrix::HWY_NAMESPACE {

template <class T, bool kIsDelta>
class Block {
  using At = Step<Tile<T>>;
  using L = typename Tile<T>::L;
  using V = typename Tile<T>::V;
  static constexpr int kLast = kChunk - 1;

 public:
  // A state may stay in range through decays whose product does not. This leaves a margin.
  static KS_INLINE bool KeepsDecaysInRange(const At& first, const At& second) {
    constexpr T kLimit = sizeof(T) == 4 ? 0x1p100 : 0x1p900;
    const T* decay = first.Find(kDecay);
    T shrinking = 1, growth = 1;
    KS_UNROLL for (int t = 0; t < kChunk; ++t, decay += second.of_head - first.of_head) {
      const T size = *decay == 0 ? 1 : std::abs(*decay);
      shrinking *= std::min<T>(size, 1);
      growth *= std::max<T>(size, 1);
    }
    return shrinking > 1 / kLimit && growth < kLimit;
  }

  // From the block's first two steps.
  KS_INLINE Block(const At& first, const At& second)
      : at_(first),
        products_{first.tile},
        to_keys_(second.of_keys - first.of_keys),
        to_head_(second.of_head - first.of_head),
        to_values_(second.of_values - first.of_values),
        q_{first.Find(kQ), to_keys_},
        k_{first.Find(kK), to_keys_} {
    KS_UNROLL for (int t = 0; t < kChunk; ++t) {
      const T decay = decays_[t] = *OfHead(at_.arrays.inputs[kDecay], t);
      from_start_[t] = t == 0 ? decay : decay * from_start_[t - 1];
      KS_UNROLL for (int s = 0; s <= t; ++s) between_(t, s) =
          s == t ? 1 : decay * between_(t - 1, s);
    }
  }

  template <bool kGivesY>
  KS_INLINE void Advance(const T* from, T* to) {
    FindWrites(from);
    V terms[kChunk];
    if constexpr (kGivesY) {
      const Triangle<T> qk = products_.Gram(q_, k_);
      products_.Read(q_, from, terms);
      KS_UNROLL for (int t = 0; t < kChunk; ++t) {
        V y = V(from_start_[t]) * terms[t];
        KS_UNROLL for (int s = 0; s <= t; ++s) y = MulAdd(V(between_(t, s) * qk(t, s)), u_[s], y);
        at_.tile.Store(OfValues(at_.arrays.y, t), y);
      }
    }
    KS_UNROLL for (int s = 0; s < kChunk; ++s) terms[s] = V(between_(kLast, s)) * u_[s];
    products_.Write(from_start_[kLast], from, k_, terms, to);
  }

  // Takes the adjoint from after the block to before it, and gives the gradients.
  KS_INLINE void Back(const T* old) {
    T* const adjoint = at_.Near(kAdjoint);
    FindWrites(old);
    const Triangle<T> qk = products_.Gram(q_, k_);
    V dy[kChunk], dv[kChunk], read[kChunk];
    KS_UNROLL for (int t = 0; t < kChunk; ++t) dy[t] =
        at_.tile.Load(OfValues(at_.arrays.inputs[kDy], t));

    DecayAdjoints of_decays;
    products_.Read(k_, adjoint, read);
    KS_UNROLL for (int s = kLast; s >= 0; --s) {
      V du = V(between_(kLast, s)) * read[s];
      KS_UNROLL for (int t = s; t < kChunk; ++t) {
        du = MulAdd(V(between_(t, s) * qk(t, s)), dy[t], du);
        if (kIsDelta && t > s) du = MulAdd(V(-between_(t, s) * kk_(t, s)), dv[t], du);
      }
      dv[s] = kIsDelta ? V(*OfHead(at_.arrays.inputs[kBeta], s)) * du : du;
      at_.tile.Store(OfValues(at_.arrays.d_v, s), dv[s]);
      if constexpr (kIsDelta) at_.tile.AddUp(OfHead(at_.summed[kDBeta], s), Dot(du, errors_[s]));
      of_decays.to_end[s] = Dot(read[s], u_[s]);
      of_decays.from_start[s] = kIsDelta ? L(0) - Dot(dv[s], recalled_[s]) : L(0);
    }

    // The adjoints of q[t] k[s] and of k[t] k[s].
    Triangle<T> d_qk = products_.Gram(dy, u_), d_kk;
    if constexpr (kIsDelta) d_kk = products_.Gram(dv, u_);
    KS_UNROLL for (int i = 0; i < Triangle<T>::kSize; ++i) {
      of_decays.between.at[i] = d_qk.at[i] * qk.at[i] - (kIsDelta ? d_kk.at[i] * kk_.at[i] : 0);
      d_qk.at[i] *= between_.at[i];
      if constexpr (kIsDelta) d_kk.at[i] *= -between_.at[i];
    }
    AddKeyGradients(old, adjoint, dy, dv, d_qk, d_kk, of_decays);
    of_decays.from_start[kLast] = of_decays.from_start[kLast] + products_.Overlap(old, adjoint);
    AddDecayGradients(of_decays);

    KS_UNROLL for (int t = 0; t < kChunk; ++t) dy[t] = V(from_start_[t]) * dy[t];
    products_.Write(from_start_[kLast], adjoint, q_, dy, adjoint);
    if constexpr (kIsDelta) {
      KS_UNROLL for (int t = 0; t < kChunk; ++t) dv[t] = V(-from_start_[t]) * dv[t];
      products_.Write(1, adjoint, k_, dv, adjoint);
    }
  }

 private:
  // Those of the products of decays. Lanes have yet to be summed.
  struct DecayAdjoints {
    Triangle<T> between;
    L from_start[kChunk], to_end[kChunk];
  };

  KS_INLINE void FindWrites(const T* state) {
    if constexpr (kIsDelta) {
      kk_ = products_.Gram(k_, k_);
      products_.Read(k_, state, recalled_);
    }
    KS_UNROLL for (int t = 0; t < kChunk; ++t) {
      V u = at_.tile.Load(OfValues(at_.arrays.inputs[kV], t));
      if constexpr (kIsDelta) {
        u = MulAdd(V(-from_start_[t]), recalled_[t], u);
        KS_UNROLL for (int s = 0; s < t; ++s) u = MulAdd(V(-between_(t, s) * kk_(t, s)), u_[s], u);
        errors_[t] = u;
        u = V(*OfHead(at_.arrays.inputs[kBeta], t)) * u;
      }
      u_[t] = u;
    }
  }

  // Here the lanes hold keys.
  KS_INLINE void AddKeyGradients(const T* old, const T* adjoint, const V* dy, const V* dv,
                                 const Triangle<T>& d_qk, const Triangle<T>& d_kk,
                                 DecayAdjoints& of_decays) const {
    T *const d_q = at_.summed[kDQ] + at_.of_keys, *const d_k = at_.summed[kDK] + at_.of_keys;
    simd::ForEachVector<T>(at_.tile.keys, [&](auto keys) KS_INLINE_LAMBDA {
      L q[kChunk], k[kChunk], read_by_q[kChunk], read_by_k[kChunk], written[kChunk];
      Columns<T> columns(at_.tile, old, keys.first);
      columns.Times(dy, read_by_q);
      if constexpr (kIsDelta) columns.Times(dv, read_by_k);
      Columns<T>(at_.tile, adjoint, keys.first).Times(u_, written);
      KS_UNROLL for (int t = 0; t < kChunk; ++t) q[t] = keys.Load(q_[t]), k[t] = keys.Load(k_[t]);
      KS_UNROLL for (int t = 0; t < kChunk; ++t) {
        of_decays.from_start[t] = MulAdd(q[t], read_by_q[t], of_decays.from_start[t]);
        L dq = MulAdd(L(from_start_[t]), read_by_q[t], keys.Load(d_q + t * to_keys_));
        L dk = MulAdd(L(between_(kLast, t)), written[t], keys.Load(d_k + t * to_keys_));
        if constexpr (kIsDelta) dk = NegMulAdd(L(from_start_[t]), read_by_k[t], dk);
        KS_UNROLL for (int s = 0; s < kChunk; ++s) {
          if (s <= t) dq = MulAdd(L(d_qk(t, s)), k[s], dq);
          if (s >= t) dk = MulAdd(L(d_qk(s, t)), q[s], dk);
          if (kIsDelta && s != t) dk = MulAdd(L(s < t ? d_kk(t, s) : d_kk(s, t)), k[s], dk);
        }
        keys.Store(d_q + t * to_keys_, dq);
        keys.Store(d_k + t * to_keys_, dk);
      }
    });
  }

  // Back through D[t][s] = decay[t] D[t - 1][s].
  KS_INLINE void AddDecayGradients(const DecayAdjoints& given) const {
    T from_start = 0, from_step[kChunk];
    KS_UNROLL for (int s = 0; s < kChunk; ++s) from_step[s] = SumOfLanes(given.to_end[s]);
    KS_UNROLL for (int t = kLast; t >= 0; --t) {
      from_start += SumOfLanes(given.from_start[t]);
      T gradient = t == 0 ? from_start : from_start * from_start_[t - 1];
      from_start *= decays_[t];
      KS_UNROLL for (int s = 0; s < t; ++s) {
        from_step[s] += given.between(t, s);
        gradient += from_step[s] * between_(t - 1, s);
        from_step[s] *= decays_[t];
      }
      *OfHead(at_.summed[kDDecay], t) += gradient;
    }
  }

  template <class Element>
  KS_INLINE Element* OfHead(Element* array, int t) const {
    return array + at_.of_head + t * to_head_;
  }
  template <class Element>
  KS_INLINE Element* OfValues(Element* array, int t) const {
    return array + at_.of_values + t * to_values_;
  }

  const At at_;
  const Products<T> products_;
  const int64_t to_keys_, to_head_, to_values_;  // From one step's offsets to the next's.
  const KeyRows<T> q_, k_;
  T decays_[kChunk], from_start_[kChunk];
  Triangle<T> between_, kk_;
  V u_[kChunk], recalled_[kChunk], errors_[kChunk];  // A delta rule's k S, and v less its recall.
};

// The rules that have such blocks, for Walk.
template <class Name, class T>
using BlockOf = std::conditional_t<
    std::is_same_v<Name, RuleName<Linear>>, Block<T, false>,
    std::conditional_t<std::is_same_v<Name, RuleName<Delta>>, Block<T, true>, void>>;

}  // namespace keras_scan::matrix::HWY_NAMESPACE

#endif  // CC_KERNELS_MATRIX_CPU_BLOCK_H_
