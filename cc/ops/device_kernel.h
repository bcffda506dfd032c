// The OpKernel of every op. A device adds only how it sizes a workspace and runs a call.

#ifndef CC_OPS_DEVICE_KERNEL_H_
#define CC_OPS_DEVICE_KERNEL_H_

#include <vector>

#include "cc/ops/glue.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace keras_scan {

template <class Device>
class DeviceKernel : public tensorflow::OpKernel {
 public:
  explicit DeviceKernel(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadSignature(OpOf(type_string()), *context, signature_));
  }

  void Compute(tensorflow::OpKernelContext* context) override {
    std::vector<Buffer> operands;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const tensorflow::Tensor& input = context->input(i);
      operands.push_back(Describe(input.dtype(), input.shape(), input.data()));
    }
    std::vector<tensorflow::TensorShape> shapes;
    OP_REQUIRES_OK(context, Check(signature_, operands, shapes));

    std::vector<void*> results;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::optional<int> reusable = i == 0 ? signature_.reusable_operand() : std::nullopt;
      tensorflow::Tensor* output;
      OP_REQUIRES_OK(context, reusable ? context->forward_input_or_allocate_output(
                                             {*reusable}, i, shapes[i], &output)
                                       : context->allocate_output(i, shapes[i], &output));
      results.push_back(output->data());
    }

    const Call call = Bind(signature_, operands, results);
    tensorflow::Tensor workspace;
    if (const int64_t bytes = Device::WorkspaceBytes(call); bytes > 0) {
      OP_REQUIRES_OK(context, context->allocate_temp(tensorflow::DT_UINT8, {bytes}, &workspace));
    }
    OP_REQUIRES_OK(context, Device::Run(call, workspace.data(), context));
  }

 private:
  Signature signature_;
};

}  // namespace keras_scan

#endif  // CC_OPS_DEVICE_KERNEL_H_
