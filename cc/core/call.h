// One use of an op: its attributes and buffers, checked against its spec.

#ifndef CC_CORE_CALL_H_
#define CC_CORE_CALL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "cc/core/dimensions.h"
#include "cc/core/error.h"
#include "cc/core/op_spec.h"
#include "cc/core/segments.h"
#include "cc/core/types.h"

namespace keras_scan {

struct Buffer {
  Shape shape;
  Element element = {};
  void* data = nullptr;

  // For these the shape must be known.
  int64_t size() const;
  size_t bytes() const { return size() * element.bytes; }
};

// A buffer, with the part of the spec that it answers to.
template <class Part>
struct Bound : Buffer {
  const Part* spec;
};

class Call {
 public:
  // Both must outlive the call.
  Call(const OpSpec& spec, const Attributes& attributes) : spec_(spec), attributes_(attributes) {}

  // Checks all that the operands' shapes show, and works out those of the results.
  Error BindShapes(std::vector<Buffer> operands);

  // The same for operands whose shapes and types are all known. Only then may a kernel see it.
  Error Bind(std::vector<Buffer> operands);

  // A workspace can be sized before any buffer has been placed.
  void PlaceOperand(int index, void* data) { operands_[index].data = data; }
  void PlaceResult(int index, void* data) { results_[index].data = data; }

  const OpSpec& spec() const { return spec_; }
  const Attributes& attributes() const { return attributes_; }
  const Sizes& sizes() const { return sizes_; }
  const std::vector<Bound<Operand>>& operands() const { return operands_; }
  const std::vector<Bound<Result>>& results() const { return results_; }
  const Element& element() const { return typical_operand().element; }

  // The position of the operand whose type a result has, or -1 if it holds indices.
  int TypingOperand(const Result& result) const;

  // The position of the operand whose buffer a result may take over, or -1.
  int ReusableOperand(int result) const;

  // T is bool, int64_t or std::string.
  template <class T>
  const T& attribute(std::string_view name) const {
    return std::get<T>(ValueOf(attributes_, name));
  }

  // The position of a string attribute's value among its choices.
  int choice(std::string_view name) const;

  // The operand or result of that name. These give null for one that the call does not have.
  const Buffer* Find(std::string_view name) const;
  template <class T>
  T* data(std::string_view name) const {
    const Buffer* buffer = Find(name);
    return buffer ? static_cast<T*>(buffer->data) : nullptr;
  }

  IndexArray Indices(std::string_view name) const;
  MutableIndexArray MutableIndices(std::string_view name) const;

  // The view of "outer... <dimension> inner...".
  View ViewAround(std::string_view dimension) const;

 private:
  // The first that must be of the op's element type.
  const Bound<Operand>& typical_operand() const {
    return *std::find_if(operands_.begin(), operands_.end(),
                         [](const auto& operand) { return !operand.spec->may_be_wider; });
  }

  int PositionOf(std::string_view operand) const;
  Error CheckChoices() const;
  Error Assign(std::vector<Buffer> operands);
  Error MatchShape(const Bound<Operand>& operand);
  Error CheckTypes() const;

  const OpSpec& spec_;
  const Attributes& attributes_;
  Sizes sizes_;
  std::vector<Bound<Operand>> operands_;
  std::vector<Bound<Result>> results_;
};

}  // namespace keras_scan

#endif  // CC_CORE_CALL_H_
