// A check that XLA does not drop.

#ifndef CC_OPS_ASSERTION_H_
#define CC_OPS_ASSERTION_H_

#include <string>

#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"

namespace keras_scan {

// Makes the compiled program fail with `message` unless the scalar `condition` holds. On a GPU, the
// host waits for the condition.
void Assert(tensorflow::XlaOpKernelContext& context, xla::XlaOp condition,
            const std::string& message);

}  // namespace keras_scan

#endif  // CC_OPS_ASSERTION_H_
