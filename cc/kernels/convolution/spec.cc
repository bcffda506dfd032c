// A convolution over earlier steps, channel by channel.
//
// y[t] = bias + the sum of kernel[i] * x[t - reach + i]. The state is the last `reach` inputs.

#include <vector>

#include "cc/kernels/convolution/call.h"
#include "cc/kernels/families.h"

namespace keras_scan::convolution {

std::vector<OpSpec> Specs() {
  std::vector<OpSpec> specs = SpecsOverRows(
      "CausalConv", "CausalConvGrad",
      {{{"x", "steps channels", "be a matrix"}, "d_x"},
       {{"kernel", "reach+1 channels", "have a step, and the channels of x"}, "d_kernel"},
       {{"bias", "channels", "have the channels of x"}, "d_bias"},
       {{"initial_state", "rows reach channels", "hold each row's earlier steps"},
        "d_initial_state"}},
      "steps channels");
  for (OpSpec& spec : specs) spec.unpadded = "reach";
  return specs;
}

ConvolutionCall::ConvolutionCall(const Call& call)
    : is_gradient(call.Find("dy")),
      element_bytes(call.element().bytes),
      rows(call),
      channels(call.sizes().Product("channels")),
      reach(call.sizes().Product("reach")) {}

template <class T>
Arrays<T>::Arrays(const Call& call)
    : x(call.data<T>("x")),
      kernel(call.data<T>("kernel")),
      bias(call.data<T>("bias")),
      initial_state(call.data<T>("initial_state")),
      dy(call.data<T>("dy")),
      d_final_state(call.data<T>("d_final_state")),
      y(call.data<T>("y")),
      final_state(call.data<T>("final_state")),
      d_x(call.data<T>("d_x")),
      d_kernel(call.data<T>("d_kernel")),
      d_bias(call.data<T>("d_bias")),
      d_initial_state(call.data<T>("d_initial_state")) {}

template struct Arrays<float>;
template struct Arrays<double>;

}  // namespace keras_scan::convolution
