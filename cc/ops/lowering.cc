// Lowers every op to a custom call into the same kernels, and registers the calls' handlers.

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/ops/device_kernel.h"
#include "cc/ops/ffi_registry.h"
#include "cc/ops/padding.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "xla/shape_util.h"

namespace keras_scan {
namespace {

std::string TargetName(const OpSpec& spec) { return "KerasScan" + std::string(spec.name); }

std::string AsMlir(bool flag) { return flag ? "true" : "false"; }
std::string AsMlir(int64_t number) { return absl::StrCat(number, " : i64"); }
std::string AsMlir(std::string_view text) { return absl::StrCat("\"", text, "\""); }

// The attributes must have been checked, so that no string needs escaping.
std::string AsMlir(const OpSpec& spec, const Attributes& attributes) {
  std::string text = "{op = " + AsMlir(spec.name);
  for (const Attribute& attribute : attributes) {
    absl::StrAppend(&text, ", ", attribute.name, " = ",
                    std::visit([](const auto& value) { return AsMlir(value); }, attribute.value));
  }
  return text + "}";
}

template <size_t (*kWorkspaceBytes)(const KerasScanPlan*)>
class Lowering : public SpecifiedKernel<tensorflow::XlaOpKernel> {
 public:
  using SpecifiedKernel::SpecifiedKernel;

  void Compile(tensorflow::XlaOpKernelContext* context) override {
    OP_REQUIRES_OK(context, Lower(*context));
  }

 private:
  absl::Status Lower(tensorflow::XlaOpKernelContext& context) const {
    std::vector<Input> inputs;
    std::vector<Buffer> bounds;
    std::vector<xla::XlaOp> operands;
    for (int i = 0; i < context.num_inputs(); ++i) {
      TF_ASSIGN_OR_RETURN(const xla::Shape shape, context.InputXlaShape(i));
      const auto sizes = shape.dimensions();
      inputs.push_back({context.input_type(i), {sizes.begin(), sizes.end()}});
      bounds.push_back({Shape(std::in_place, sizes.begin(), sizes.end())});
      operands.push_back(context.Input(i));
    }
    Plan plan;
    std::vector<tensorflow::TensorShape> shapes;
    TF_RETURN_IF_ERROR(PlanFor(inputs, plan, shapes));
    const int64_t workspace_bytes = kWorkspaceBytes(plan.get());

    Call call(spec_, attributes_);  // It names the dimensions, which a plan does not.
    TF_RETURN_IF_ERROR(ToStatus(call.BindShapes(std::move(bounds))));
    TF_ASSIGN_OR_RETURN(const Padding padding, Padding::Expose(context, call, operands));

    // MakeShape gives the row-major layout that the kernels expect.
    std::vector<xla::Shape> operand_shapes, result_shapes;
    for (const xla::XlaOp operand : operands) {
      TF_ASSIGN_OR_RETURN(const xla::Shape shape, context.builder()->GetShape(operand));
      operand_shapes.push_back(xla::ShapeUtil::MakeShape(shape.element_type(), shape.dimensions()));
    }
    for (size_t i = 0; i < shapes.size(); ++i) {
      const int typing = plan->results[i].typed_like;
      const auto type = typing < 0 ? xla::S64 : operand_shapes[typing].element_type();
      result_shapes.push_back(xla::ShapeUtil::MakeShape(type, shapes[i].dim_sizes()));
    }
    result_shapes.push_back(xla::ShapeUtil::MakeShape(xla::U8, {workspace_bytes}));

    const xla::XlaOp results = xla::CustomCallWithLayout(
        context.builder(), TargetName(spec_), operands,
        xla::ShapeUtil::MakeTupleShape(result_shapes), operand_shapes, AsMlir(spec_, attributes_),
        /*has_side_effect=*/false, /*output_operand_aliasing=*/{}, /*literal=*/nullptr,
        xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    for (size_t i = 0; i < shapes.size(); ++i) {
      context.SetOutput(i, padding.Hide(xla::GetTupleElement(results, i), call.results()[i]));
    }
    return absl::OkStatus();
  }
};

// REGISTER_XLA_OP is ignored if TensorFlow ran any op before this library was loaded. Kernels that
// are registered on the compilation devices directly always take effect.
template <size_t (*kWorkspaceBytes)(const KerasScanPlan*)>
void Register(const char* device, const char* platform, XLA_FFI_Handler* handler) {
  RegisterKernels<Lowering<kWorkspaceBytes>>(device);
  for (const OpSpec& spec : AllSpecs()) RegisterHandler(TargetName(spec), platform, handler);
}

const bool kLoweringIsRegistered = [] {
  Register<KerasScanCpuWorkspaceBytes>(tensorflow::DEVICE_CPU_XLA_JIT, "Host",
                                       KerasScanHostHandler);
  if (KerasScanHasCuda()) {
    Register<KerasScanCudaWorkspaceBytes>(tensorflow::DEVICE_GPU_XLA_JIT, "CUDA",
                                          KerasScanCudaHandler);
  }
  return true;
}();

}  // namespace
}  // namespace keras_scan
