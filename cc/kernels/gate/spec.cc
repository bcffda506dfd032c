// The mixers' activations, gates and norms, in one pass over memory.
//
// y = (x + skip * residual) * activation(gate), where x is 1 if it is not given. With `scale`, each
// group of a step is then divided by sqrt(its mean square + floor^2), and multiplied by that. With
// `normalizes_first`, this comes before the product with the activation.

#include <cstdint>
#include <string>
#include <vector>

#include "cc/kernels/families.h"
#include "cc/kernels/gate/call.h"

namespace keras_scan::gate {

std::vector<OpSpec> Specs() {
  const char *of_steps = "steps groups width", *of_weights = "groups width";
  const char *as_gate = "have the shape of gate", *as_step = "have the shape of a step";
  OpSpec forward{"Gate",
                 {{"gate", of_steps, "have the axes (steps, groups, width)"},
                  {"x", of_steps, as_gate, "num_x"},
                  {"residual", of_steps, as_gate, "num_skips"},
                  {"skip", of_weights, as_step, "num_skips"},
                  {"scale", of_weights, as_step, "num_norms"},
                  {"floor", "", "be a scalar", "num_norms"}},
                 {{"y", of_steps, {}, /*reuses=*/"gate"}},
                 {{"activation", std::string("silu"), {"silu", "softplus"}},
                  {"normalizes_first", false},
                  {"num_x", int64_t{0}},
                  {"num_skips", int64_t{0}},
                  {"num_norms", int64_t{0}}},
                 Types::kWideFloats};
  forward.unpadded = "width";

  OpSpec gradient = forward;
  gradient.name = "GateGrad";
  gradient.operands.push_back({"dy", of_steps, as_gate});
  gradient.results = {{"d_gate", of_steps, {}, /*reuses=*/"dy"},
                      {"d_x", of_steps, "num_x"},
                      {"d_residual", of_steps, "num_skips"},
                      {"d_skip", of_weights, "num_skips"},
                      {"d_scale", of_weights, "num_norms"}};
  gradient.sums_over_sizes = true;
  return {forward, gradient};
}

GateCall::GateCall(const Call& call)
    : is_gradient(call.Find("dy")),
      has_sums(call.Find("d_skip") || call.Find("d_scale")),
      is_softplus(call.attribute<std::string>("activation") == "softplus"),
      normalizes_first(call.attribute<bool>("normalizes_first")),
      element_bytes(call.element().bytes),
      steps(call.sizes().Product("steps")),
      groups(call.sizes().Product("groups")),
      width(call.sizes().Product("width")) {}

template <class T>
Arrays<T>::Arrays(const Call& call)
    : gate(call.data<T>("gate")),
      x(call.data<T>("x")),
      residual(call.data<T>("residual")),
      skip(call.data<T>("skip")),
      scale(call.data<T>("scale")),
      floor(call.data<T>("floor")),
      dy(call.data<T>("dy")),
      y(call.data<T>("y")),
      d_gate(call.data<T>("d_gate")),
      d_x(call.data<T>("d_x")),
      d_residual(call.data<T>("d_residual")),
      d_skip(call.data<T>("d_skip")),
      d_scale(call.data<T>("d_scale")) {}

template struct Arrays<float>;
template struct Arrays<double>;

}  // namespace keras_scan::gate
