// The ops' definitions. SavedModels store these names and attributes, so they never change.
//
// An optional input is a list of at most one tensor. Scans restart at the ends of `axis`, and at
//   row_splits   [rows + 1] positions along `axis`: from 0, never decreasing, to its length; or
//   segment_ids  of the input's shape up to and including `axis`: wherever neighbours differ.

#include "absl/strings/str_join.h"
#include "cc/ops/glue.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace keras_scan {
namespace {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

Shape ShapeOf(InferenceContext* context, ShapeHandle handle) {
  if (!context->RankKnown(handle)) return std::nullopt;
  std::vector<int64_t> dimensions;
  for (int i = 0; i < context->Rank(handle); ++i) {
    dimensions.push_back(context->Value(context->Dim(handle, i)));
  }
  return dimensions;
}

ShapeHandle HandleOf(InferenceContext* context, const Shape& shape) {
  if (!shape) return context->UnknownShape();
  std::vector<DimensionHandle> dimensions;
  for (const int64_t size : *shape) dimensions.push_back(context->MakeDim(size));
  return context->MakeShape(dimensions);
}

absl::Status InferOutputs(const OpSpec& spec, InferenceContext* context) {
  Attributes attributes = spec.attributes;
  TF_RETURN_IF_ERROR(ReadAttributes(*context, attributes));
  std::vector<Buffer> operands;
  for (int i = 0; i < context->num_inputs(); ++i) {
    operands.push_back({ShapeOf(context, context->input(i))});
  }
  Call call(spec, attributes);
  TF_RETURN_IF_ERROR(ToStatus(call.BindShapes(std::move(operands))));
  for (size_t i = 0; i < call.results().size(); ++i) {
    context->set_output(i, HandleOf(context, call.results()[i].shape));
  }
  return absl::OkStatus();
}

auto ShapeFunction(std::string_view op) {
  return [&spec = SpecOf(op)](InferenceContext* context) { return InferOutputs(spec, context); };
}

// Declares a string attribute with the choices that the op's spec gives it.
std::string Choice(std::string_view op, std::string_view name) {
  std::string choices;
  for (const Attribute& attribute : SpecOf(op).attributes) {
    if (attribute.name == name) choices = absl::StrJoin(attribute.choices, "', '");
  }
  return std::string(name) + ": {'" + choices + "'}";
}

#define KS_FLOATS "half, bfloat16, float, double"

// The last inputs and the attributes of every op that scans.
#define KS_SEGMENTED_AXIS                             \
  Input("row_splits: num_row_splits * Tindex")        \
      .Input("segment_ids: num_segment_ids * Tindex") \
      .Attr("num_row_splits: int >= 0")               \
      .Attr("num_segment_ids: int >= 0")              \
      .Attr("Tindex: {int32, int64} = DT_INT64")      \
      .Attr("axis: int")                              \
      .Attr("reverse: bool = false")

#define KS_COMBINER_OF(op) Attr(Choice(op, "combiner")).Attr("exclusive: bool = false")
#define KS_COMBINER KS_COMBINER_OF("Scan")

// y[t] combines x[s] over s <= t in t's segment: s < t if exclusive, and s >= t if reversed.
REGISTER_OP("KerasScan>Scan")
    .Input("x: T")
    .KS_SEGMENTED_AXIS.KS_COMBINER.Output("y: T")
    .Attr("T: {" KS_FLOATS ", int32, int64}")
    .SetShapeFn(ShapeFunction("Scan"));

// The gradient of the Scan that has the same attributes and gave y.
REGISTER_OP("KerasScan>ScanGrad")
    .Input("x: T")
    .Input("y: T")
    .Input("dy: T")
    .KS_SEGMENTED_AXIS.KS_COMBINER.Output("dx: T")
    .Attr("T: {" KS_FLOATS "}")
    .SetShapeFn(ShapeFunction("ScanGrad"));

// h[t] = a[t] h[t-1] + b[t], with h = b where a segment opens and no state enters. initial_state
// has b's shape with `axis` removed, and enters a line's first segment; or, with row_splits, it has
// `axis` replaced by the rows, and enters each.
REGISTER_OP("KerasScan>LinearRecurrence")
    .Input("a: T")
    .Input("b: T")
    .Input("initial_state: num_initial_states * T")
    .KS_SEGMENTED_AXIS.Output("h: T")
    .Attr("num_initial_states: int >= 0")
    .Attr("T: {" KS_FLOATS "}")
    .SetShapeFn(ShapeFunction("LinearRecurrence"));

// The gradient of the LinearRecurrence that has the same attributes and gave h.
REGISTER_OP("KerasScan>LinearRecurrenceGrad")
    .Input("a: T")
    .Input("h: T")
    .Input("dh: T")
    .Input("initial_state: num_initial_states * T")
    .KS_SEGMENTED_AXIS.Output("da: T")
    .Output("db: T")
    .Output("d_initial_state: num_initial_states * T")
    .Attr("num_initial_states: int >= 0")
    .Attr("T: {" KS_FLOATS "}")
    .SetShapeFn(ShapeFunction("LinearRecurrenceGrad"));

// The ops below add to those four. Their initial_state is as LinearRecurrence's. It and `a` have
// the type T, or float32 if T has 16 bits. Gradients of complex numbers are conjugated.
#define KS_COMPLEX "complex64, complex128"
#define KS_STATE_AND_AXIS(types)                              \
  Input("initial_state: num_initial_states * Tstate")         \
      .KS_SEGMENTED_AXIS.Attr("num_initial_states: int >= 0") \
      .Attr("T: {" types "}")                                 \
      .Attr("Tstate: {" types "} = DT_FLOAT")

// A Scan whose running value starts from initial_state, which is so the first exclusive output.
// Only a sum or a product may be complex.
REGISTER_OP("KerasScan>ScanV2")
    .Input("x: T")
    .KS_STATE_AND_AXIS(KS_FLOATS ", int32, int64, " KS_COMPLEX)
    .KS_COMBINER.Output("y: T")
    .SetShapeFn(ShapeFunction("ScanV2"));

// A ScanV2 that also gives each y's position along `axis`, from its row's start if there are
// row_splits. Of equals, the latest scanned wins. It is -1 where no step has won.
REGISTER_OP("KerasScan>IndexedScan")
    .Input("x: T")
    .KS_STATE_AND_AXIS(KS_FLOATS ", int32, int64")
    .KS_COMBINER_OF("IndexedScan")
    .Output("y: T")
    .Output("indices: int64")
    .SetShapeFn(ShapeFunction("IndexedScan"));

// The gradient of either of those two. A max or min knows its winners by x == y, so widen 16-bit
// data if y may be a rounded state.
REGISTER_OP("KerasScan>ScanGradV2")
    .Input("x: T")
    .Input("y: T")
    .Input("dy: T")
    .KS_STATE_AND_AXIS(KS_FLOATS ", " KS_COMPLEX)
    .KS_COMBINER.Output("dx: T")
    .Output("d_initial_state: num_initial_states * Tstate")
    .SetShapeFn(ShapeFunction("ScanGradV2"));

// A LinearRecurrence whose `a` has b's rank, and broadcasts to its shape.
REGISTER_OP("KerasScan>LinearRecurrenceV2")
    .Input("a: Tgate")
    .Input("b: T")
    .KS_STATE_AND_AXIS(KS_FLOATS ", " KS_COMPLEX)
    .Output("h: T")
    .Attr("Tgate: {" KS_FLOATS ", " KS_COMPLEX "}")
    .SetShapeFn(ShapeFunction("LinearRecurrenceV2"));

// Its gradient. `da` has the shape of `a`. If that broadcasts, it is summed from `db` as rounded.
REGISTER_OP("KerasScan>LinearRecurrenceGradV2")
    .Input("a: Tgate")
    .Input("h: T")
    .Input("dh: T")
    .KS_STATE_AND_AXIS(KS_FLOATS ", " KS_COMPLEX)
    .Output("da: Tgate")
    .Output("db: T")
    .Output("d_initial_state: num_initial_states * Tstate")
    .Attr("Tgate: {" KS_FLOATS ", " KS_COMPLEX "}")
    .SetShapeFn(ShapeFunction("LinearRecurrenceGradV2"));

// y[..., k, ...] = x[..., indices[k], ...]; negative indices count from the end. A GPU cannot
// report an index out of range and gives zeros, so min_channels lets the host check by shape.
REGISTER_OP("KerasScan>SelectChannels")
    .Input("x: T")
    .Input("indices: Tindex")
    .Output("y: T")
    .Attr("T: {bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, " KS_FLOATS
          ", complex64, complex128}")
    .Attr("Tindex: {int32, int64} = DT_INT64")
    .Attr("axis: int")
    .Attr("min_channels: int = 0")
    .SetShapeFn(ShapeFunction("SelectChannels"));

// dx[..., c, ...] sums dy[..., k, ...] over indices[k] = c. `channels` is empty, with shape
// [x's channels, 0]: a size that travels as a shape needs no host memory and keeps no tensor alive.
REGISTER_OP("KerasScan>SelectChannelsGrad")
    .Input("dy: T")
    .Input("indices: Tindex")
    .Input("channels: T")
    .Output("dx: T")
    .Attr("T: {" KS_FLOATS ", complex64, complex128}")
    .Attr("Tindex: {int32, int64} = DT_INT64")
    .Attr("axis: int")
    .SetShapeFn(ShapeFunction("SelectChannelsGrad"));

// The last inputs and the attributes of both ops of a cell.
#define KS_CELL_OVER_ROWS                        \
  Input("initial_state: T")                      \
      .Input("mask: num_masks * T")              \
      .Input("row_splits: Tindex")               \
      .Attr("num_masks: int >= 0")               \
      .Attr("T: {float, double}")                \
      .Attr("Tindex: {int32, int64} = DT_INT64") \
      .Attr(Choice("CellScan", "cell"))          \
      .Attr(Choice("CellScan", "activation"))    \
      .Attr("reverse: bool = false")             \
      .Attr("padded: bool = false")

// Runs one of Keras's cells along each row. cc/kernels/cell/spec.cc has the shapes.
//   projected    each step's input times the cell's input kernel
//   mask         recurrent dropout: a factor for what each gate reads. It has no gradient
//   padded       lets row_splits end before the steps do. Results are 0 after that
//   gates, memo  what CellScanGrad needs. No gradient passes through them
// Only the registered gradient reads kernel_gradient_type: its stock matmuls run in that type.
REGISTER_OP("KerasScan>CellScan")
    .Input("projected: T")
    .Input("recurrent_kernel: T")
    .Input("bias: T")
    .KS_CELL_OVER_ROWS.Output("y: T")
    .Output("final_state: T")
    .Output("gates: T")
    .Output("memo: T")
    .Attr(Choice("CellScan", "kernel_gradient_type") + " = 'same'")
    .SetShapeFn(ShapeFunction("CellScan"));

// The gradient of the CellScan that has the same attributes and gave gates, memo and y. Stock ops
// sum the weights' gradients from:
//   d_bias       each row's share
//   d_recurrent  the gradient of each gate's recurrent term; empty where that is d_projected
//   previous     the output that the step began with
REGISTER_OP("KerasScan>CellScanGrad")
    .Input("gates: T")
    .Input("memo: T")
    .Input("y: T")
    .Input("dy: T")
    .Input("d_final_state: T")
    .Input("transposed_kernel: T")
    .KS_CELL_OVER_ROWS.Output("d_projected: T")
    .Output("d_initial_state: T")
    .Output("d_bias: T")
    .Output("d_recurrent: T")
    .Output("previous: T")
    .SetShapeFn(ShapeFunction("CellScanGrad"));

// The ops below take a state into each row, and give its last one back. Within a row, the state
// starts again from zeros wherever neighbouring segment_ids differ. `padded` is as in CellScan.
// Their families' spec.cc files have the shapes. A gradient op takes all that its forward op took.
#define KS_ROWS                                    \
  Input("row_splits: Tindex")                      \
      .Input("segment_ids: num_segment_ids * Tid") \
      .Attr("num_segment_ids: int >= 0")           \
      .Attr("T: {float, double}")                  \
      .Attr("Tindex: {int32, int64} = DT_INT64")   \
      .Attr("Tid: {int32, int64} = DT_INT64")      \
      .Attr("reverse: bool = false")               \
      .Attr("padded: bool = false")
#define KS_STATE_OVER_ROWS Input("initial_state: T").KS_ROWS.Output("y: T").Output("final_state: T")
#define KS_GRADIENT_OVER_ROWS    \
  Input("initial_state: T")      \
      .Input("dy: T")            \
      .Input("d_final_state: T") \
      .KS_ROWS.Output("d_initial_state: T")

// S = decay * S + outer(b, a S) + outer(k, v), and y = q S. A decay is a factor, not a logarithm.
REGISTER_OP("KerasScan>MatrixRecurrence")
    .Input("q: T")
    .Input("k: T")
    .Input("v: T")
    .Input("decay: T")
    .Input("a: num_low_ranks * T")
    .Input("b: num_low_ranks * T")
    .KS_STATE_OVER_ROWS.Attr("num_low_ranks: int >= 0")
    .SetShapeFn(ShapeFunction("MatrixRecurrence"));

REGISTER_OP("KerasScan>MatrixRecurrenceGrad")
    .Input("q: T")
    .Input("k: T")
    .Input("v: T")
    .Input("decay: T")
    .Input("a: num_low_ranks * T")
    .Input("b: num_low_ranks * T")
    .Output("d_q: T")
    .Output("d_k: T")
    .Output("d_v: T")
    .Output("d_decay: T")
    .Output("d_a: num_low_ranks * T")
    .Output("d_b: num_low_ranks * T")
    .KS_GRADIENT_OVER_ROWS.Attr("num_low_ranks: int >= 0")
    .SetShapeFn(ShapeFunction("MatrixRecurrenceGrad"));

// S = decay * S, then S += outer(k, beta * (v - k S)), and y = q S.
REGISTER_OP("KerasScan>DeltaRule")
    .Input("q: T")
    .Input("k: T")
    .Input("v: T")
    .Input("decay: T")
    .Input("beta: T")
    .KS_STATE_OVER_ROWS.SetShapeFn(ShapeFunction("DeltaRule"));

REGISTER_OP("KerasScan>DeltaRuleGrad")
    .Input("q: T")
    .Input("k: T")
    .Input("v: T")
    .Input("decay: T")
    .Input("beta: T")
    .Output("d_q: T")
    .Output("d_k: T")
    .Output("d_v: T")
    .Output("d_decay: T")
    .Output("d_beta: T")
    .KS_GRADIENT_OVER_ROWS.SetShapeFn(ShapeFunction("DeltaRuleGrad"));

// S = exp(delta * rates) * S + outer(k, delta * v), and y = q S.
REGISTER_OP("KerasScan>SelectiveScan")
    .Input("q: T")
    .Input("k: T")
    .Input("v: T")
    .Input("delta: T")
    .Input("rates: T")
    .KS_STATE_OVER_ROWS.SetShapeFn(ShapeFunction("SelectiveScan"));

REGISTER_OP("KerasScan>SelectiveScanGrad")
    .Input("q: T")
    .Input("k: T")
    .Input("v: T")
    .Input("delta: T")
    .Input("rates: T")
    .Output("d_q: T")
    .Output("d_k: T")
    .Output("d_v: T")
    .Output("d_delta: T")
    .Output("d_rates: T")
    .KS_GRADIENT_OVER_ROWS.SetShapeFn(ShapeFunction("SelectiveScanGrad"));

// y[t] = bias + the sum of kernel[i] * x[t - reach + i]. The state is the last `reach` inputs.
REGISTER_OP("KerasScan>CausalConv")
    .Input("x: T")
    .Input("kernel: T")
    .Input("bias: T")
    .KS_STATE_OVER_ROWS.SetShapeFn(ShapeFunction("CausalConv"));

REGISTER_OP("KerasScan>CausalConvGrad")
    .Input("x: T")
    .Input("kernel: T")
    .Input("bias: T")
    .Output("d_x: T")
    .Output("d_kernel: T")
    .Output("d_bias: T")
    .KS_GRADIENT_OVER_ROWS.SetShapeFn(ShapeFunction("CausalConvGrad"));

// Fails with `message` unless `condition` holds. It is for XLA alone, which drops the stock Assert.
REGISTER_OP("KerasScan>Assert")
    .Input("condition: bool")
    .Attr("message: string")
    .SetIsStateful()
    .SetShapeFn(tensorflow::shape_inference::NoOutputs);

}  // namespace
}  // namespace keras_scan
