// The operands and results of each op: their order, their rules, and how they become a Call.
// Shape functions, OpKernels, the XLA lowering and the FFI handlers all go through here.

#ifndef CC_CORE_SIGNATURE_H_
#define CC_CORE_SIGNATURE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "cc/core/call.h"

namespace keras_scan {

enum class Op { kScan, kScanGrad, kRecurrence, kRecurrenceGrad, kSelect, kSelectGrad };

// Indexed by Op. TensorFlow's op is "KerasScan>" + name, and XLA's target is "KerasScan" + name.
inline constexpr std::string_view kOpNames[] = {
    "Scan",           "ScanGrad",          "LinearRecurrence", "LinearRecurrenceGrad",
    "SelectChannels", "SelectChannelsGrad"};
// Indexed by CombinerKind.
inline constexpr std::string_view kCombinerNames[] = {"sum", "prod", "max", "min", "logsumexp"};

std::optional<Op> FindOp(std::string_view name);
std::optional<CombinerKind> FindCombiner(std::string_view name);

// One use of an op. Its operands are the op's own, then the optional ones below, in that order.
struct Signature {
  Op op = Op::kScan;
  CombinerKind combiner = CombinerKind::kSum;
  int64_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
  int64_t min_channels = 0;

  int initial_states = 0;
  int row_splits = 0;
  int segment_ids = 0;
  int live_lengths = 0;

  bool selects() const { return op == Op::kSelect || op == Op::kSelectGrad; }
  bool recurs() const { return op == Op::kRecurrence || op == Op::kRecurrenceGrad; }

  int own_operands() const;
  int row_splits_operand() const { return own_operands() + initial_states; }
  int operands() const { return row_splits_operand() + row_splits + segment_ids + live_lengths; }

  // The operand whose buffer the first result may take over, if any.
  std::optional<int> reusable_operand() const;
};

// A dimension of -1 is unknown; so is the rank of an empty optional.
using Shape = std::optional<std::vector<int64_t>>;

struct Buffer {
  Shape shape;
  DataType type = DataType::kOther;  // Of each part, if complex.
  int element_bytes = 0;
  bool is_complex = false;
  void* data = nullptr;
};

// Checks all that the shapes show, and works out the shapes of the results.
Error InferShapes(const Signature& signature, const std::vector<Buffer>& operands,
                  std::vector<Shape>& results);

// Checks the types of operands whose shapes are known and have passed InferShapes.
Error CheckTypes(const Signature& signature, const std::vector<Buffer>& operands);

// Describes a checked use of an op. Without `results`, the call serves only to size a workspace.
Call Bind(const Signature& signature, const std::vector<Buffer>& operands,
          const std::vector<void*>& results = {});

}  // namespace keras_scan

#endif  // CC_CORE_SIGNATURE_H_
