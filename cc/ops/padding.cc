#include "cc/ops/padding.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "cc/ops/assertion.h"
#include "xla/hlo/builder/lib/arithmetic.h"
#include "xla/hlo/builder/lib/constants.h"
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

xla::XlaOp WithPadding(int32_t filler, xla::XlaOp data, const xla::Shape& shape, int dimension,
                       xla::XlaOp size) {
  const xla::Shape bounds = xla::ShapeUtil::MakeShape(xla::S32, shape.dimensions());
  const xla::XlaOp fillers = Spread(xla::ConstantR0<int32_t>(data.builder(), filler), shape);
  return xla::Select(xla::Lt(xla::Iota(data.builder(), bounds, dimension), size), data, fillers);
}

// Each entry along a dimension is the first, if `is_single` holds.
xla::XlaOp RepeatFirstIf(xla::XlaOp is_single, xla::XlaOp data, const xla::Shape& shape,
                         int dimension) {
  std::vector<int64_t> all(shape.dimensions().size());
  std::iota(all.begin(), all.end(), 0);
  const xla::XlaOp first = xla::SliceInDim(data, 0, 1, 1, dimension);
  return xla::Select(is_single, xla::BroadcastInDim(first, shape.dimensions(), all), data);
}

// The transpose of that, for data with zeros as its padding. Only the first entry then counts.
xla::XlaOp SumIf(xla::XlaOp is_single, xla::XlaOp data, const xla::Shape& shape, int dimension) {
  std::vector<int64_t> others(shape.dimensions().size());
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + dimension);
  xla::XlaBuilder* const builder = data.builder();
  const xla::PrimitiveType type = shape.element_type();
  const xla::PrimitiveType wide = xla::primitive_util::BitWidth(type) == 16 ? xla::F32 : type;
  const xla::XlaOp sum = xla::Reduce(xla::ConvertElementType(data, wide), xla::Zero(builder, wide),
                                     xla::CreateScalarAddComputation(wide, builder), {dimension});
  const xla::XlaOp sums = xla::BroadcastInDim(sum, shape.dimensions(), others);
  return xla::Select(is_single, xla::ConvertElementType(sums, type), data);
}

xla::XlaOp IsOne(xla::XlaOp size) { return xla::Eq(size, xla::One(size.builder(), xla::S32)); }

bool DataHas(const Call& call, const Dimension& dimension) {
  return std::any_of(call.operands().begin(), call.operands().end(), [&](const auto& operand) {
    const std::vector<Dimension> own = *call.sizes().Expand(operand.spec->shape);
    return operand.spec->role == Role::kData && std::count(own.begin(), own.end(), dimension) > 0;
  });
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

absl::StatusOr<Padding> Padding::Expose(tensorflow::XlaOpKernelContext& context, const Call& call,
                                        std::vector<xla::XlaOp>& operands) {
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
                                        " must have a fixed size. Use jit_compile=False.");
      }
      const xla::XlaOp size = xla::GetDimensionSize(operands[i], d);
      operands[i] = xla::RemoveDynamicDimension(operands[i], d);
      if (spec.role == Role::kData) dynamic.emplace_back(d, size);
      if (spec.role == Role::kLabels) operands[i] = WithPadding(-1, operands[i], shape, d, size);
      if (spec.role != Role::kRowSplits) continue;
      operands[i] = PadRowSplits(operands[i], shape, size);
      if (const Dimension rows{dimensions[d].name}; !DataHas(call, rows)) {
        padding.dynamic_sizes_.emplace_back(rows, size - xla::One(size.builder(), xla::S32));
      }
    }
    for (const auto& [d, size] : dynamic) {
      if (spec.broadcasts) {
        padding.broadcasts_.push_back({i, d, dimensions[d], size});
      } else {
        padding.dynamic_sizes_.emplace_back(dimensions[d], size);
      }
      if (HasSummedResult(call)) operands[i] = WithPadding(0, operands[i], shape, d, size);
    }
  }

  for (const auto& [i, d, dimension, size] : padding.broadcasts_) {
    if (shapes[i].dimensions(d) < 2) continue;
    const xla::XlaOp full = padding.DynamicSize(dimension).value_or(
        xla::ConstantR0<int32_t>(size.builder(), shapes[i].dimensions(d)));
    Assert(context, xla::Or(IsOne(size), xla::Eq(size, full)),
           std::string(call.operands()[i].spec->name) + " must broadcast to the data's shape.");
    operands[i] = RepeatFirstIf(IsOne(size), operands[i], shapes[i], d);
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
  std::vector<std::optional<xla::XlaOp>> sizes(dimensions.size());
  for (size_t d = 0; d < dimensions.size(); ++d) {
    if ((*bound.shape)[d] == full[d]) sizes[d] = DynamicSize(dimensions[d]);
  }
  for (const auto& [i, d, dimension, size] : broadcasts_) {
    if (call_.operands()[i].spec->name != bound.spec->like) continue;
    const xla::Shape shape = *result.builder()->GetShape(result);
    if (sizes[d]) result = WithPadding(0, result, shape, d, *sizes[d]);
    result = SumIf(IsOne(size), result, shape, d);
    sizes[d] = size;
  }
  for (size_t d = 0; d < dimensions.size(); ++d) {
    if (sizes[d]) result = xla::SetDimensionSize(result, *sizes[d], d);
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
