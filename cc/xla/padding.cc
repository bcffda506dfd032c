#include "cc/xla/padding.h"

#include <algorithm>

#include "xla/shape_util.h"

namespace keras_scan {
namespace {

// A scalar as a vector of the same shape and type as `like`.
xla::XlaOp Spread(xla::XlaOp scalar, const xla::Shape& like) {
  return xla::Broadcast(xla::ConvertElementType(scalar, like.element_type()), like.dimensions());
}

// The padding of row splits becomes empty rows.
xla::XlaOp PadRowSplits(xla::XlaOp splits, const xla::Shape& shape, xla::XlaOp size) {
  const xla::XlaOp last = size - xla::ConstantR0<int32_t>(splits.builder(), 1);
  const xla::XlaOp end = xla::Reshape(xla::DynamicSlice(splits, {last}, {1}), {});
  const xla::XlaOp position = xla::Iota(splits.builder(), xla::S32, shape.dimensions(0));
  return xla::Select(xla::Lt(position, size), splits, Spread(end, shape));
}

// Negative indices count from the real end, and those out of range stay out of the padded range.
xla::XlaOp ResolveIndices(xla::XlaOp indices, const xla::Shape& shape, xla::XlaOp channels,
                          int64_t bound) {
  const auto constant = [&](int64_t value) {
    return Spread(xla::ConstantR0<int64_t>(indices.builder(), value), shape);
  };
  const xla::XlaOp size = Spread(channels, shape);
  const xla::XlaOp resolved = xla::Select(xla::Lt(indices, constant(0)), indices + size, indices);
  const xla::XlaOp valid = xla::And(xla::Ge(resolved, constant(0)), xla::Lt(resolved, size));
  return xla::Select(valid, resolved, constant(bound));
}

xla::XlaOp WithZeroPadding(xla::XlaOp data, const xla::Shape& shape, int dimension,
                           xla::XlaOp size) {
  const xla::Shape bounds = xla::ShapeUtil::MakeShape(xla::S32, shape.dimensions());
  const xla::XlaOp zeros = Spread(xla::ConstantR0<int32_t>(data.builder(), 0), shape);
  return xla::Select(xla::Lt(xla::Iota(data.builder(), bounds, dimension), size), data, zeros);
}

// One that is smaller than the data is a sum, over the dimensions that it lacks.
bool HasSummedResult(const Call& call) {
  return call.spec().sums_over_sizes ||
         std::any_of(call.results().begin(), call.results().end(),
                     [&](const Bound<Result>& result) {
                       return result.shape != call.sizes().ShapeOf(result.spec->shape);
                     });
}

}  // namespace

absl::StatusOr<Padding> Padding::Expose(const Call& call, std::vector<xla::XlaOp>& operands) {
  Padding padding(call);
  std::vector<xla::Shape> shapes;
  for (size_t i = 0; i < operands.size(); ++i) {
    const absl::StatusOr<xla::Shape> found = operands[i].builder()->GetShape(operands[i]);
    if (!found.ok()) return found.status();
    const xla::Shape& shape = shapes.emplace_back(*found);
    const Operand& spec = *call.operands()[i].spec;
    const std::vector<Dimension> dimensions = *call.sizes().Expand(spec.shape);
    std::vector<std::pair<int, xla::XlaOp>> dynamic;
    for (size_t d = 0; d < dimensions.size(); ++d) {
      if (!shape.is_dynamic_dimension(d)) continue;
      if (spec.role == Role::kIndices || dimensions[d].name == call.spec().unpadded) {
        return absl::UnimplementedError("Under XLA, " + std::string(spec.name) +
                                        " must have a fixed size.");
      }
      const xla::XlaOp size = xla::GetDimensionSize(operands[i], d);
      operands[i] = xla::RemoveDynamicDimension(operands[i], d);
      if (spec.role == Role::kData) dynamic.emplace_back(d, size);
      if (spec.role == Role::kRowSplits) operands[i] = PadRowSplits(operands[i], shape, size);
    }
    for (const auto& [d, size] : dynamic) {
      if (!spec.broadcasts) padding.dynamic_sizes_.emplace_back(dimensions[d], size);
      if (HasSummedResult(call)) operands[i] = WithZeroPadding(operands[i], shape, d, size);
    }
  }

  for (size_t i = 0; i < shapes.size(); ++i) {
    const Operand& spec = *call.operands()[i].spec;
    const std::optional<xla::XlaOp> size = padding.DynamicSize({spec.along});
    if (spec.role != Role::kIndices || !size) continue;
    operands[i] = ResolveIndices(operands[i], shapes[i], *size, call.sizes().Product(spec.along));
  }
  for (const Operand& spec : call.spec().operands) {
    const std::optional<xla::XlaOp> size = padding.DynamicSize({spec.along});
    if (spec.role == Role::kLiveLength && size) operands.push_back(*size);
  }
  return padding;
}

xla::XlaOp Padding::Hide(xla::XlaOp result, const Bound<Result>& bound) const {
  const std::vector<Dimension> dimensions = *call_.sizes().Expand(bound.spec->shape);
  const std::vector<int64_t> full = *call_.sizes().ShapeOf(bound.spec->shape);
  for (size_t d = 0; d < dimensions.size(); ++d) {
    if ((*bound.shape)[d] != full[d]) continue;
    if (const auto size = DynamicSize(dimensions[d]))
      result = xla::SetDimensionSize(result, *size, d);
  }
  return result;
}

std::optional<xla::XlaOp> Padding::DynamicSize(const Dimension& dimension) const {
  for (const auto& [known, size] : dynamic_sizes_) {
    if (known == dimension) return size;
  }
  return std::nullopt;
}

}  // namespace keras_scan
