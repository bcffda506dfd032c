// Translates between TensorFlow's types and cc/core's.

#ifndef CC_OPS_GLUE_H_
#define CC_OPS_GLUE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "cc/core/signature.h"
#include "tensorflow/core/framework/tensor_shape.h"

namespace keras_scan {

absl::Status ToStatus(const Error& error);

// The op named `type`, such as "KerasScan>Scan".
inline Op OpOf(std::string_view type) { return FindOp(type.substr(type.find('>') + 1)).value(); }

// Reads a node's attributes from a kernel's or a shape function's context.
template <class Context>
absl::Status ReadSignature(Op op, const Context& context, Signature& signature) {
  absl::Status status;
  const auto read = [&](const char* name, auto& value) {
    status.Update(context.GetAttr(name, &value));
  };
  signature.op = op;
  read("axis", signature.axis);
  if (op == Op::kSelect) read("min_channels", signature.min_channels);
  if (signature.selects()) return status;

  read("reverse", signature.reverse);
  read("num_row_splits", signature.row_splits);
  read("num_segment_ids", signature.segment_ids);
  if (signature.recurs()) {
    read("num_initial_states", signature.initial_states);
    return status;
  }
  std::string name;
  read("exclusive", signature.exclusive);
  read("combiner", name);
  const std::optional<CombinerKind> combiner = FindCombiner(name);
  if (!combiner) return ToStatus("combiner must name a scan. Received: combiner=" + name);
  signature.combiner = *combiner;
  return status;
}

Buffer Describe(tensorflow::DataType type, const tensorflow::TensorShape& shape,
                void* data = nullptr);

// Checks a use of an op in full, and gives the shapes of its results.
absl::Status Check(const Signature& signature, const std::vector<Buffer>& operands,
                   std::vector<tensorflow::TensorShape>& results);

// Registers the OpKernel subclass `Kernel` for every op and type. Needs op_kernel.h.
#define KS_REGISTER_KERNELS(where, Kernel)                                       \
  REGISTER_KERNEL_BUILDER(Name("KerasScan>Scan").where, Kernel);                 \
  REGISTER_KERNEL_BUILDER(Name("KerasScan>ScanGrad").where, Kernel);             \
  REGISTER_KERNEL_BUILDER(Name("KerasScan>LinearRecurrence").where, Kernel);     \
  REGISTER_KERNEL_BUILDER(Name("KerasScan>LinearRecurrenceGrad").where, Kernel); \
  REGISTER_KERNEL_BUILDER(Name("KerasScan>SelectChannels").where, Kernel);       \
  REGISTER_KERNEL_BUILDER(Name("KerasScan>SelectChannelsGrad").where, Kernel)

}  // namespace keras_scan

#endif  // CC_OPS_GLUE_H_
