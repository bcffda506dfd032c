// Lowers every op to a custom call into the same kernels, and registers the calls' handlers.

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "cc/cpu/cpu.h"
#include "cc/cuda/cuda.h"
#include "cc/ops/glue.h"
#include "cc/xla/handler.h"
#include "cc/xla/padding.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "xla/shape_util.h"

namespace keras_scan {
namespace {

std::string TargetName(std::string_view op_name) { return "KerasScan" + std::string(op_name); }

std::string Attributes(const Signature& s) {
  return absl::StrFormat(
      "{op = %d : i32, combiner = %d : i32, axis = %d : i64, exclusive = %v, reverse = %v, "
      "min_channels = %d : i64, initial_states = %d : i32, row_splits = %d : i32, "
      "segment_ids = %d : i32, live_lengths = %d : i32}",
      static_cast<int>(s.op), static_cast<int>(s.combiner), s.axis, s.exclusive, s.reverse,
      s.min_channels, s.initial_states, s.row_splits, s.segment_ids, s.live_lengths);
}

template <size_t (*kWorkspaceBytes)(const Call&)>
class Lowering : public tensorflow::XlaOpKernel {
 public:
  explicit Lowering(tensorflow::OpKernelConstruction* context) : XlaOpKernel(context) {
    OP_REQUIRES_OK(context, ReadSignature(OpOf(type_string()), *context, signature_));
  }

  void Compile(tensorflow::XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, Lower(*context));
  }

 private:
  absl::Status Lower(tensorflow::XlaOpKernelContext& context) const {
    std::vector<Buffer> buffers;
    std::vector<xla::XlaOp> operands;
    for (int i = 0; i < context.num_inputs(); ++i) {
      TF_ASSIGN_OR_RETURN(const xla::Shape shape, context.InputXlaShape(i));
      const tensorflow::TensorShape bounds(shape.dimensions());
      buffers.push_back(Describe(context.input_type(i), bounds));
      operands.push_back(context.Input(i));
    }
    std::vector<tensorflow::TensorShape> shapes;
    TF_RETURN_IF_ERROR(Check(signature_, buffers, shapes));
    const int64_t workspace_bytes = kWorkspaceBytes(Bind(signature_, buffers));

    Signature signature = signature_;
    TF_ASSIGN_OR_RETURN(const auto dynamic_sizes, ExposePadding(signature, operands));

    // MakeShape gives the row-major layout that the kernels expect.
    std::vector<xla::Shape> operand_shapes, result_shapes;
    for (const xla::XlaOp operand : operands) {
      TF_ASSIGN_OR_RETURN(const xla::Shape shape, context.builder()->GetShape(operand));
      operand_shapes.push_back(xla::ShapeUtil::MakeShape(shape.element_type(), shape.dimensions()));
    }
    for (const tensorflow::TensorShape& shape : shapes) {
      result_shapes.push_back(
          xla::ShapeUtil::MakeShape(operand_shapes[0].element_type(), shape.dim_sizes()));
    }
    result_shapes.push_back(xla::ShapeUtil::MakeShape(xla::U8, {workspace_bytes}));

    const xla::XlaOp results = xla::CustomCallWithLayout(
        context.builder(), TargetName(kOpNames[static_cast<int>(signature.op)]), operands,
        xla::ShapeUtil::MakeTupleShape(result_shapes), operand_shapes, Attributes(signature),
        /*has_side_effect=*/false, /*output_operand_aliasing=*/{}, /*literal=*/nullptr,
        xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    for (size_t i = 0; i < shapes.size(); ++i) {
      context.SetOutput(i, HidePadding(xla::GetTupleElement(results, i), dynamic_sizes[i]));
    }
    return absl::OkStatus();
  }

  Signature signature_;
};

bool RegisterHandler(const char* platform, XLA_FFI_Handler* handler) {
  for (const std::string_view name : kOpNames) {
    xla::ffi::Ffi::RegisterStaticHandler(xla::ffi::GetXlaFfiApi(), TargetName(name), platform,
                                         handler);
  }
  return true;
}

// REGISTER_XLA_OP is ignored if TensorFlow ran any op before this library was loaded. Kernels that
// are registered on the compilation devices directly always take effect.
KS_REGISTER_KERNELS(Device(tensorflow::DEVICE_CPU_XLA_JIT), Lowering<cpu::WorkspaceBytes>);
const bool kHostRegistered = RegisterHandler("Host", KerasScanHostHandler);

#ifdef KS_CUDA
KS_REGISTER_KERNELS(Device(tensorflow::DEVICE_GPU_XLA_JIT), Lowering<cuda::WorkspaceBytes>);
const bool kCudaRegistered = RegisterHandler("CUDA", KerasScanCudaHandler);
#endif

}  // namespace
}  // namespace keras_scan
