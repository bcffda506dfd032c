// XLA pads a dynamic dimension (after tf.boolean_mask, say) to its bound, and a custom call takes
// only static shapes. Lines and channels are independent, so their padding is harmless. Padding
// along the op's axis is not, and is made so here.

#ifndef CC_XLA_PADDING_H_
#define CC_XLA_PADDING_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/core/signature.h"
#include "xla/hlo/builder/xla_builder.h"

namespace keras_scan {

// The run-time size of each dimension that is dynamic.
using DynamicSizes = std::vector<std::optional<xla::XlaOp>>;

// Makes checked operands static, adding a live length to them and to `signature` if one is needed.
// Returns the dynamic sizes of each result.
absl::StatusOr<std::vector<DynamicSizes>> ExposePadding(Signature& signature,
                                                        std::vector<xla::XlaOp>& operands);

xla::XlaOp HidePadding(xla::XlaOp result, const DynamicSizes& sizes);

}  // namespace keras_scan

#endif  // CC_XLA_PADDING_H_
