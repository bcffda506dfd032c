#include "cc/ops/assertion.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "cc/ops/ffi_registry.h"
#include "tensorflow/compiler/tf2xla/xla_compiler.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "xla/shape_util.h"

namespace keras_scan {
namespace {

constexpr char kAssertOp[] = "KerasScan>Assert", kHostAssertion[] = "KerasScanAssert";
// XLA's own, which works even where our CUDA code does not.
constexpr char kGpuAssertion[] = "__xla_gpu_assert";

class AssertLowering : public tensorflow::XlaOpKernel {
 public:
  explicit AssertLowering(tensorflow::OpKernelConstruction* context) : XlaOpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("message", &message_));
  }

  void Compile(tensorflow::XlaOpKernelContext* context) override {
    const absl::StatusOr<xla::Shape> shape = context->InputXlaShape(0);
    OP_REQUIRES(context, shape.ok() && shape->dimensions().empty(),
                absl::InvalidArgumentError("condition must be a scalar."));
    // Most conditions are about shapes, which are known by now.
    xla::Literal known;
    if (context->ConstantInput(0, &known).ok() && known.Get<bool>({})) return;
    Assert(*context, context->Input(0), message_);
  }

 private:
  std::string message_;
};

const bool kAssertionIsRegistered = [] {
  for (const char* device : {tensorflow::DEVICE_CPU_XLA_JIT, tensorflow::DEVICE_GPU_XLA_JIT}) {
    tensorflow::kernel_factory::OpKernelRegistrar(
        tensorflow::KernelDefBuilder(kAssertOp).Device(device).Build(), kAssertOp,
        [](tensorflow::OpKernelConstruction* context) -> tensorflow::OpKernel* {
          return new AssertLowering(context);
        });
  }
  RegisterHandler(kHostAssertion, "Host", KerasScanHostAssertion);
  return true;
}();

}  // namespace

void Assert(tensorflow::XlaOpKernelContext& context, xla::XlaOp condition,
            const std::string& message) {
  const bool is_on_gpu =
      context.compiler()->options().device_type.type_string() == tensorflow::DEVICE_GPU_XLA_JIT;
  const std::string escaped =
      absl::StrReplaceAll(message, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", " "}});
  xla::CustomCall(context.builder(), is_on_gpu ? kGpuAssertion : kHostAssertion, {condition},
                  xla::ShapeUtil::MakeTokenShape(), absl::StrCat("{error_msg = \"", escaped, "\"}"),
                  /*has_side_effect=*/true, /*output_operand_aliasing=*/{}, /*literal=*/nullptr,
                  xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
}

}  // namespace keras_scan
