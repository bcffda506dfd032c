// What an op takes and gives. TensorFlow's definition of it, the shape function, the OpKernels, the
// XLA lowering, the FFI handlers, the fuzzer and the GPU check all work from this, and know no op
// by name.

#ifndef CC_CORE_OP_SPEC_H_
#define CC_CORE_OP_SPEC_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cc/core/dimensions.h"
#include "cc/core/error.h"

namespace keras_scan {

class Call;

struct Attribute {
  using Value = std::variant<bool, int64_t, std::string>;

  std::string_view name;
  Value value;
  std::vector<std::string_view> choices = {};  // All that a string may be.
  bool is_required = false;  // By TensorFlow. A count always is, and follows from the operands.
};
using Attributes = std::vector<Attribute>;

inline Attribute Axis() { return {"axis", int64_t{0}, {}, /*is_required=*/true}; }

// The attribute of that name, which must exist.
const Attribute::Value& ValueOf(const Attributes& attributes, std::string_view name);

// What an operand holds. All but data are int32 or int64, and refer to a dimension of the data.
enum class Role {
  kData,        // Of the op's element type.
  kRowSplits,   // Positions from 0 to the dimension's size, never decreasing.
  kSegmentIds,  // Any integers.
  kIndices,     // Positions, of which negative ones count from the end.
  kLabels,      // For each row, positions that are followed by -1 to the end.
  kLiveLength,  // How much of the dimension is real. XLA's lowering appends it if the rest is not.
};

struct Operand {
  std::string_view name;
  Pattern shape;
  std::string_view rule = {};   // Completes "<name> must ...", if the shape is wrong.
  std::string_view count = {};  // If it is optional, the attribute that is 1 when it is given.
  Role role = Role::kData;
  std::string_view along = {};             // The dimension that it refers to.
  std::string_view may_end_early_if = {};  // A flag that lets row splits leave the last steps out.
  bool may_be_wider = false;               // Whether it may be float32 beside 16-bit data.
  bool broadcasts = false;                 // Whether its size `along`, or else any, may be 1.
  std::string_view own_type = {};  // TensorFlow's name for its type, if that is not T or Tindex.
};

struct Result {
  std::string_view name;
  Pattern shape;
  std::string_view count = {};
  // An operand whose buffer it may take over, as kernels read that only where they then write.
  std::string_view reuses = {};
  std::string_view unless = {};  // A flag that forbids it.
  // An operand whose type it has, and whose shape too if that broadcasts.
  std::string_view like = {};
  Role role = Role::kData;  // Or kIndices, which are int64.
};

// A dimension whose size follows from a string attribute.
struct ImpliedSize {
  std::string_view dimension, attribute;
  std::vector<int64_t> by_choice;
};

enum class Types { kWideFloats, kFloats, kFloatsAndIntegers, kFloatsAndComplex, kNumbers, kAll };

struct OpSpec {
  // TensorFlow's op is "KerasScan>" + name, and XLA's target is "KerasScan" + name.
  std::string_view name;
  std::vector<Operand> operands;
  std::vector<Result> results;
  Attributes attributes;  // With their defaults, and the operands' counts among them.
  Types types;
  // Any further rule, once the shapes fit. A shape function gives it no types, and maybe no sizes.
  Error (*check)(const Call&) = nullptr;
  std::vector<ImpliedSize> implied_sizes = {};
  std::string_view unpadded = {};  // A dimension that XLA must not pad, as its end has a meaning.
  bool sums_over_sizes = false;  // Whether a result mixes the entries of other axes than the steps.
};

}  // namespace keras_scan

#endif  // CC_CORE_OP_SPEC_H_
