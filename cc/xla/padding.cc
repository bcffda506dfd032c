#include "cc/xla/padding.h"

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

}  // namespace

absl::StatusOr<std::vector<DynamicSizes>> ExposePadding(Signature& signature,
                                                        std::vector<xla::XlaOp>& operands) {
  std::vector<xla::Shape> shapes;
  std::vector<DynamicSizes> sizes;
  for (xla::XlaOp& operand : operands) {
    const absl::StatusOr<xla::Shape> shape = operand.builder()->GetShape(operand);
    if (!shape.ok()) return shape.status();
    shapes.push_back(*shape);
    DynamicSizes& dynamic = sizes.emplace_back(shape->dimensions().size());
    for (size_t d = 0; d < dynamic.size(); ++d) {
      if (!shape->is_dynamic_dimension(d)) continue;
      dynamic[d] = xla::GetDimensionSize(operand, d);
      operand = xla::RemoveDynamicDimension(operand, d);
    }
  }
  DynamicSizes result = sizes[0];
  const int64_t axis = signature.axis < 0 ? signature.axis + result.size() : signature.axis;

  if (signature.selects()) {
    if (sizes[1][0]) return absl::UnimplementedError("Under XLA, indices must have a fixed size.");
    const bool gradient = signature.op == Op::kSelectGrad;
    if (const std::optional<xla::XlaOp> channels = gradient ? sizes[2][0] : result[axis]) {
      const int64_t bound = gradient ? shapes[2].dimensions(0) : shapes[0].dimensions(axis);
      operands[1] = ResolveIndices(operands[1], shapes[1], *channels, bound);
    }
    result[axis] = gradient ? sizes[2][0] : std::nullopt;
    return std::vector<DynamicSizes>{result};
  }

  for (int i = 1; i < signature.own_operands(); ++i) {
    for (size_t d = 0; d < result.size(); ++d) {
      if (!result[d]) result[d] = sizes[i][d];
    }
  }
  if (const int i = signature.row_splits_operand(); signature.row_splits > 0 && sizes[i][0]) {
    operands[i] = PadRowSplits(operands[i], shapes[i], *sizes[i][0]);
  }
  if (result[axis]) {
    operands.push_back(*result[axis]);
    signature.live_lengths = 1;
  }
  if (signature.op != Op::kRecurrenceGrad) return std::vector<DynamicSizes>{result};
  std::vector results{result, result};
  if (signature.initial_states > 0) results.push_back(sizes[signature.own_operands()]);
  return results;
}

xla::XlaOp HidePadding(xla::XlaOp result, const DynamicSizes& sizes) {
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d]) result = xla::SetDimensionSize(result, *sizes[d], d);
  }
  return result;
}

}  // namespace keras_scan
