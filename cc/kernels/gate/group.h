// The gate and its gradient for one group of channels, on both devices.
//
// A device's `Channels` has the type V of its vectors, and:
//
//   ForEach(visit)   calls `visit` with each vector of the group. That gives Load(p), Store(p, v)
//                    and Own(v), which is 0 in any lanes past the group's end
//   Total(v)         the sum of all lanes, in all who share the group

#ifndef CC_KERNELS_GATE_GROUP_H_
#define CC_KERNELS_GATE_GROUP_H_

#include <cmath>
#include <cstdint>

#include "cc/kernels/gate/call.h"

namespace keras_scan::gate {

template <class T, class Channels>
class Group {
  using V = typename Channels::V;

 public:
  // `sums` are those of a part of the steps.
  KS_IN_KERNEL Group(const GateCall& call, const Arrays<T>& arrays, int64_t number, T* sums)
      : call_(call),
        arrays_(arrays),
        channels_{call.width},
        first_(number * call.width),
        sums_(sums) {}

  KS_IN_KERNEL void ClearSums() const {
    for (int64_t start = first_; start < call_.sums(); start += call_.channels()) {
      channels_.ForEach([&](auto at) KS_INLINE_LAMBDA { at.Store(sums_ + start, V(0)); });
    }
  }

  KS_IN_KERNEL void Forwards(int64_t step) const {
    const int64_t start = step * call_.channels() + first_;
    T* const y = arrays_.y + start;
    V squares(0);
    channels_.ForEach([&](auto at) KS_INLINE_LAMBDA {
      const Terms terms = Load(at, start);
      at.Store(y, terms.normed * terms.after * terms.scale);
      squares = MulAdd(terms.normed, terms.normed, squares);
    });
    if (!arrays_.scale) return;
    const V shrink(InverseRoot(squares));
    channels_.ForEach([&](auto at) KS_INLINE_LAMBDA { at.Store(y, at.Load(y) * shrink); });
  }

  KS_IN_KERNEL void Backwards(int64_t step) const {
    const int64_t start = step * call_.channels() + first_;
    const T* const dy = arrays_.dy + start;
    if (!arrays_.x && !arrays_.skip && !arrays_.scale) {  // It needs only the activation's slope.
      return channels_.ForEach([&](auto at) KS_INLINE_LAMBDA {
        at.Store(arrays_.d_gate + start, at.Load(dy) * Load(at, start).slope);
      });
    }
    T inverse_root = 1, overlap = 0;  // The second is the mean of the normed values times adjoints.
    if (arrays_.scale) {
      V squares(0), products(0);
      channels_.ForEach([&](auto at) KS_INLINE_LAMBDA {
        const Terms terms = Load(at, start);
        products = MulAdd(at.Load(dy) * terms.scale, terms.after * terms.normed, products);
        squares = MulAdd(terms.normed, terms.normed, squares);
      });
      inverse_root = InverseRoot(squares);
      overlap = Channels::Total(products) * inverse_root / call_.width;
    }
    channels_.ForEach([&](auto at) KS_INLINE_LAMBDA {
      const Terms terms = Load(at, start);
      const V d = at.Load(dy), unit = terms.normed * V(inverse_root);
      V d_normed = d * terms.scale * terms.after;
      if (arrays_.scale) {
        d_normed = V(inverse_root) * NegMulAdd(unit, V(overlap), d_normed);
        Add(at, sums_ + call_.channels() + first_, d * terms.after * unit);
      }
      const V d_activation =
          call_.normalizes_first ? d * terms.scale * unit : d_normed * terms.input;
      const V d_input = d_normed * terms.before;
      at.Store(arrays_.d_gate + start, d_activation * terms.slope);
      if (arrays_.x) at.Store(arrays_.d_x + start, d_input);
      if (arrays_.skip) {
        at.Store(arrays_.d_residual + start, d_input * at.Load(arrays_.skip + first_));
        Add(at, sums_ + first_, d_input * at.Load(arrays_.residual + start));
      }
    });
  }

 private:
  // y is norm(input * before) * after * scale. One of those two is the activation, and one is 1.
  struct Terms {
    V input, before, after, normed, scale;
    V slope;  // Of the activation.
  };

  template <class At>
  KS_IN_KERNEL Terms Load(At at, int64_t start) const {
    const V one(1), gate = at.Load(arrays_.gate + start);
    const V e = Exp(Smaller(V(0) - gate, gate)), sum = one + e;
    const V sigmoid = Select(gate > V(0), one, e) / sum;
    // The last term restores what rounding the sum lost, which is all of a small softplus.
    const V activation = call_.is_softplus
                             ? Larger(V(0), gate) + (Log(sum) + (e - (sum - one)) / sum)
                             : gate * sigmoid;
    V input = arrays_.x ? at.Load(arrays_.x + start) : one;
    if (arrays_.skip) {
      input = MulAdd(at.Load(arrays_.skip + first_), at.Load(arrays_.residual + start), input);
    }
    const V before = call_.normalizes_first ? one : activation;
    return {input,
            before,
            call_.normalizes_first ? activation : one,
            at.Own(input * before),
            arrays_.scale ? at.Load(arrays_.scale + first_) : one,
            call_.is_softplus ? sigmoid : MulAdd(activation, one - sigmoid, sigmoid)};
  }

  KS_IN_KERNEL T InverseRoot(V squares) const {
    return 1 / std::sqrt(Channels::Total(squares) / call_.width + *arrays_.floor * *arrays_.floor);
  }

  template <class At>
  KS_IN_KERNEL static void Add(At at, T* sums, V terms) {
    at.Store(sums, at.Load(sums) + terms);
  }

  const GateCall& call_;
  const Arrays<T>& arrays_;
  const Channels channels_;
  const int64_t first_;  // Its first channel.
  T* const sums_;
};

}  // namespace keras_scan::gate

#endif  // CC_KERNELS_GATE_GROUP_H_
