// Channel selection.
//
// y[..., k, ...] = x[..., indices[k], ...]; negative indices count from the end. A GPU cannot
// report an index out of range and gives zeros, so min_channels lets the host check by shape.
//
// dx[..., c, ...] sums dy[..., k, ...] over indices[k] = c. `channels` is empty, with shape
// [x's channels, 0]: a size that travels as a shape needs no host memory and keeps no tensor alive.

#include <cstdint>
#include <string>
#include <vector>

#include "cc/kernels/families.h"
#include "cc/kernels/selection/call.h"

namespace keras_scan::selection {

namespace {

constexpr char kAll[] = "outer... channels inner...", kSelected[] = "outer... count inner...";

Error CheckMinChannels(const Call& call) {
  const int64_t channels = call.sizes().ShapeOf("channels")->front();
  const int64_t needed = call.attribute<int64_t>("min_channels");
  if (channels < 0 || channels >= needed) return {};
  return "indices are out of range: they need at least " + std::to_string(needed) +
         " channels. Received: x.shape=" + ToString(call.Find("x")->shape) +
         ", axis=" + std::to_string(call.attribute<int64_t>("axis"));
}

Operand Indices(std::string_view rule) {
  return {"indices", "count", rule, {}, Role::kIndices, "channels"};
}

}  // namespace

std::vector<OpSpec> Specs() {
  return {
      {"SelectChannels",
       {{"x", kAll}, Indices("be a vector")},
       {{"y", kSelected}},
       {Axis(), {"min_channels", int64_t{0}}},
       Types::kAll,
       CheckMinChannels},
      {"SelectChannelsGrad",
       {{"dy", kSelected},
        Indices("be a vector that names one channel for each of dy's"),
        {"channels", "channels 0", "have shape [channels, 0]"}},
       {{"dx", kAll}},
       {Axis()},
       Types::kFloatsAndComplex},
  };
}

SelectionCall::SelectionCall(const Call& call)
    : is_gradient(call.Find("dy") != nullptr),
      type(call.element().type),
      element_bytes(call.element().bytes),
      view(call.ViewAround("channels")),
      indices(call.Indices("indices")),
      input(call.operands()[0].data),
      result(call.results()[0].data) {
  if (call.element().is_complex) {
    element_bytes /= 2;
    view.inner = static_cast<uint64_t>(view.inner) * 2;
  }
}

}  // namespace keras_scan::selection
