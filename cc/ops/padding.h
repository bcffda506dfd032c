// XLA pads a dynamic dimension (after tf.boolean_mask, say) to its bound, and a custom call takes
// only static shapes. Lines and channels are independent, so their padding changes no result,
// unless that is a sum over them. Along a dimension that an index operand refers to it would too.
// So such operands are adjusted here.

#ifndef CC_OPS_PADDING_H_
#define CC_OPS_PADDING_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/core/call.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "xla/hlo/builder/xla_builder.h"

namespace keras_scan {

class Padding {
 public:
  // Makes a bound call's operands static, and appends any live length that its spec has a use for.
  static absl::StatusOr<Padding> Expose(tensorflow::XlaOpKernelContext& context, const Call& call,
                                        std::vector<xla::XlaOp>& operands);

  // Gives a result the dynamic sizes that its dimensions have in the operands.
  xla::XlaOp Hide(xla::XlaOp result, const Bound<Result>& bound) const;

 private:
  // An axis of an operand that broadcasts, if its size turns out to be 1.
  struct DynamicBroadcast {
    size_t operand;
    int axis;
    Dimension dimension;
    xla::XlaOp size;
  };

  explicit Padding(const Call& call) : call_(call) {}

  std::optional<xla::XlaOp> DynamicSize(const Dimension& dimension) const;

  const Call& call_;
  std::vector<std::pair<Dimension, xla::XlaOp>> dynamic_sizes_;  // As the data operands give them.
  std::vector<DynamicBroadcast> broadcasts_;
};

}  // namespace keras_scan

#endif  // CC_OPS_PADDING_H_
