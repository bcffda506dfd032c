// The OpKernel of every op. A device adds only how it sizes a workspace and runs a call.

#ifndef CC_OPS_DEVICE_KERNEL_H_
#define CC_OPS_DEVICE_KERNEL_H_

#include <vector>

#include "cc/capi/plan.h"
#include "cc/kernels/specs.h"
#include "cc/ops/glue.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace keras_scan {

// Registers `Kernel` on a device for every op, with all its types.
template <class Kernel>
void RegisterKernels(const char* device, const char* label = nullptr) {
  for (const OpSpec& spec : AllSpecs()) {
    tensorflow::KernelDefBuilder definition(OpName(spec).c_str());
    definition.Device(device);
    if (label) definition.Label(label);
    tensorflow::kernel_factory::OpKernelRegistrar(
        definition.Build(), OpName(spec),
        [](tensorflow::OpKernelConstruction* context) -> tensorflow::OpKernel* {
          return new Kernel(context);
        });
  }
}

// Base, which is OpKernel or XlaOpKernel, with its node's spec and attributes.
template <class Base>
class SpecifiedKernel : public Base {
 public:
  explicit SpecifiedKernel(tensorflow::OpKernelConstruction* context)
      : Base(context), spec_(SpecOf(this->type_string())), attributes_(spec_.attributes) {
    OP_REQUIRES_OK(context, ReadAttributes(*context, attributes_));
  }

 protected:
  // Plans a call of the node, and gives the shapes of its results.
  absl::Status PlanFor(const std::vector<Input>& inputs, Plan& plan,
                       std::vector<tensorflow::TensorShape>& shapes) const {
    const KerasScanError error =
        MakePlan(spec_.name.data(), Describe(attributes_), Describe(inputs), plan);
    if (error) return absl::InvalidArgumentError(error);
    for (int i = 0; i < plan->result_count; ++i) {
      TF_RETURN_IF_ERROR(ShapeOf(plan->results[i], shapes.emplace_back()));
    }
    return absl::OkStatus();
  }

  const OpSpec& spec_;
  Attributes attributes_;
};

template <class Device>
class DeviceKernel : public SpecifiedKernel<tensorflow::OpKernel> {
 public:
  using SpecifiedKernel::SpecifiedKernel;

  void Compute(tensorflow::OpKernelContext* context) override {
    std::vector<Input> inputs;
    inputs.reserve(context->num_inputs());
    absl::InlinedVector<void*, 24> buffers;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const tensorflow::Tensor& input = context->input(i);
      inputs.push_back({input.dtype(), input.shape().dim_sizes()});
      buffers.push_back(input.data());
    }
    Plan plan;
    std::vector<tensorflow::TensorShape> shapes;
    OP_REQUIRES_OK(context, PlanFor(inputs, plan, shapes));

    for (size_t i = 0; i < shapes.size(); ++i) {
      const int reusable = plan->results[i].may_reuse;
      tensorflow::Tensor* output;
      OP_REQUIRES_OK(context, reusable >= 0 ? context->forward_input_or_allocate_output(
                                                  {reusable}, i, shapes[i], &output)
                                            : context->allocate_output(i, shapes[i], &output));
      buffers.push_back(output->data());
    }

    tensorflow::Tensor workspace;
    if (const int64_t bytes = Device::WorkspaceBytes(plan.get()); bytes > 0) {
      OP_REQUIRES_OK(context, context->allocate_temp(tensorflow::DT_UINT8, {bytes}, &workspace));
    }
    OP_REQUIRES_OK(context, Device::Run(plan.get(), buffers.data(), workspace.data(), context));
  }
};

// Every operand is in device memory. `kStreamOf` gives the cudaStream_t that orders a kernel's
// work.
template <void* (*kStreamOf)(tensorflow::OpKernelContext*)>
struct Gpu {
  static constexpr auto WorkspaceBytes = KerasScanCudaWorkspaceBytes;

  static absl::Status Run(KerasScanPlan* plan, void* const* buffers, void* workspace,
                          tensorflow::OpKernelContext* context) {
    const KerasScanError error =
        KerasScanLaunchOnCuda(plan, buffers, workspace, kStreamOf(context));
    return error ? absl::InternalError(error) : absl::OkStatus();
  }
};

}  // namespace keras_scan

#endif  // CC_OPS_DEVICE_KERNEL_H_
