#include "cc/core/signature.h"

#include <algorithm>
#include <sstream>
#include <string>

namespace keras_scan {
namespace {

// Indexed by Op.
constexpr std::string_view kOperandNames[][3] = {{"x"},
                                                 {"x", "y", "dy"},
                                                 {"a", "b"},
                                                 {"a", "h", "dh"},
                                                 {"x", "indices"},
                                                 {"dy", "indices", "channels"}};

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  if (!shape) return out << "<unknown>";
  out << "[";
  for (size_t i = 0; i < shape->size(); ++i) {
    out << (i > 0 ? ", " : "") << ((*shape)[i] < 0 ? "?" : std::to_string((*shape)[i]));
  }
  return out << "]";
}

template <class... Parts>
Error Fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  return message.str();
}

template <class Enum, size_t kCount>
std::optional<Enum> Find(const std::string_view (&names)[kCount], std::string_view name) {
  const auto found = std::find(names, names + kCount, name);
  if (found == names + kCount) return std::nullopt;
  return static_cast<Enum>(found - names);
}

// Fills in what `shape` leaves unknown. Returns false if the two disagree.
bool Merge(Shape& shape, const Shape& other) {
  if (!shape) shape = other;
  if (!other) return true;
  if (shape->size() != other->size()) return false;
  for (size_t i = 0; i < other->size(); ++i) {
    if ((*shape)[i] < 0) (*shape)[i] = (*other)[i];
    if ((*other)[i] >= 0 && (*other)[i] != (*shape)[i]) return false;
  }
  return true;
}

bool Compatible(Shape shape, const Shape& other) { return Merge(shape, other); }

int64_t Rank(const Shape& shape) { return shape->size(); }

int64_t FirstDimension(const Shape& shape) { return shape ? shape->front() : -1; }

int64_t Axis(const Signature& signature, const Shape& shape) {
  return signature.axis < 0 ? signature.axis + Rank(shape) : signature.axis;
}

Error CheckAxis(const Signature& signature, const Shape& shape) {
  if (!shape || (signature.axis >= -Rank(shape) && signature.axis < Rank(shape))) return {};
  return Fail("axis must be in [", -Rank(shape), ", ", Rank(shape), ") for shape ", shape,
              ". Received: axis=", signature.axis);
}

Error CheckCounts(const Signature& s, size_t operands) {
  if (s.initial_states < 0 || s.initial_states > (s.recurs() ? 1 : 0)) {
    return Fail("A recurrence takes at most one initial_state. Received: ", s.initial_states);
  }
  if (s.row_splits < 0 || s.segment_ids < 0 || int64_t{s.row_splits} + s.segment_ids > 1) {
    return Fail("A scan takes at most one of row_splits and segment_ids. Received: ", s.row_splits,
                " and ", s.segment_ids);
  }
  if (s.live_lengths < 0 || s.live_lengths > 1 || operands != static_cast<size_t>(s.operands())) {
    return Fail("The op's attributes do not describe its ", operands, " operands.");
  }
  return {};
}

Error InferScanShapes(const Signature& signature, const std::vector<Buffer>& operands,
                      std::vector<Shape>& results) {
  const auto& names = kOperandNames[static_cast<int>(signature.op)];
  Shape shape;
  for (int i = 0; i < signature.own_operands(); ++i) {
    if (!Compatible(shape, operands[i].shape)) {
      return Fail(names[i], " must have the shape of ", names[0], ", ", shape,
                  ". Received: ", names[i], ".shape=", operands[i].shape);
    }
    Merge(shape, operands[i].shape);
  }
  if (Error error = CheckAxis(signature, shape)) return error;
  results.assign(signature.op == Op::kRecurrenceGrad ? 2 : 1, shape);

  int64_t rows = -1;
  if (signature.row_splits > 0) {
    const Shape& splits = operands[signature.row_splits_operand()].shape;
    if (splits && (Rank(splits) != 1 || splits->front() == 0)) {
      return Fail("row_splits must be a non-empty vector. Received: row_splits.shape=", splits);
    }
    rows = std::max<int64_t>(FirstDimension(splits) - 1, -1);
  }
  if (signature.segment_ids > 0 && shape) {
    const Shape& ids = operands[signature.row_splits_operand()].shape;
    const Shape wanted(std::in_place, shape->begin(), shape->begin() + Axis(signature, shape) + 1);
    if (!Compatible(wanted, ids)) {
      return Fail("segment_ids must have the input's shape up to and including axis, ", wanted,
                  ". Received: segment_ids.shape=", ids);
    }
  }
  if (signature.initial_states > 0) {
    const Shape& initial = operands[signature.own_operands()].shape;
    Shape wanted = shape;
    if (shape && signature.row_splits > 0) (*wanted)[Axis(signature, shape)] = rows;
    if (shape && signature.row_splits == 0) wanted->erase(wanted->begin() + Axis(signature, shape));
    if (!Compatible(wanted, initial)) {
      return Fail("initial_state must have one step for each row, shape ", wanted,
                  ". Received: initial_state.shape=", initial);
    }
    if (signature.op == Op::kRecurrenceGrad) results.push_back(initial);
  }
  return {};
}

Error InferSelectShapes(const Signature& signature, const std::vector<Buffer>& operands,
                        std::vector<Shape>& results) {
  Shape shape = operands[0].shape;
  const Shape& indices = operands[1].shape;
  if (Error error = CheckAxis(signature, shape)) return error;
  if (indices && Rank(indices) != 1) {
    return Fail("indices must be a vector. Received: indices.shape=", indices);
  }
  const int64_t count = FirstDimension(indices);
  const int64_t given = shape ? (*shape)[Axis(signature, shape)] : -1;

  int64_t result_channels = count;
  if (signature.op == Op::kSelectGrad) {
    const Shape& channels = operands[2].shape;
    if (!Compatible(std::vector<int64_t>{-1, 0}, channels)) {
      return Fail("channels must have shape [channels, 0]. Received: channels.shape=", channels);
    }
    if (given >= 0 && count >= 0 && given != count) {
      return Fail("dy must have one channel for each of the ", count,
                  " indices. Received: dy.shape=", shape, ", axis=", signature.axis);
    }
    result_channels = FirstDimension(channels);
  } else if (given >= 0 && given < signature.min_channels) {
    return Fail("indices are out of range: they need at least ", signature.min_channels,
                " channels. Received: x.shape=", shape, ", axis=", signature.axis);
  }
  if (shape) (*shape)[Axis(signature, shape)] = result_channels;
  results = {shape};
  return {};
}

// Unsigned, as the other dimensions of an empty tensor may multiply to anything.
int64_t Product(const Shape& shape, int64_t begin, int64_t end) {
  uint64_t product = 1;
  for (int64_t i = begin; i < end; ++i) product *= (*shape)[i];
  return product;
}

View ViewAround(const Signature& signature, const Shape& shape) {
  const int64_t axis = Axis(signature, shape);
  View view{Product(shape, 0, axis), (*shape)[axis], Product(shape, axis + 1, Rank(shape))};
  if (view.outer == 0 || view.inner == 0) view.outer = view.inner = 0;
  return view;
}

IndexArray IndicesOf(const Buffer& buffer) {
  return {buffer.data, Product(buffer.shape, 0, Rank(buffer.shape)), buffer.element_bytes == 8};
}

ScanCall BindScan(const Signature& signature, const std::vector<Buffer>& operands,
                  const std::vector<void*>& results) {
  ScanCall call;
  call.combiner = signature.recurs() ? CombinerKind::kRecurrence : signature.combiner;
  call.gradient = signature.op == Op::kScanGrad || signature.op == Op::kRecurrenceGrad;
  call.exclusive = signature.exclusive && !signature.recurs();
  call.reverse = signature.reverse;
  call.type = operands[0].type;
  call.element_bytes = operands[0].element_bytes;
  call.view = ViewAround(signature, operands[0].shape);

  if (signature.row_splits + signature.segment_ids > 0) {
    call.borders.source = signature.row_splits > 0 ? Borders::kRowSplits : Borders::kSegmentIds;
    call.borders.values = IndicesOf(operands[signature.row_splits_operand()]);
  }
  if (signature.live_lengths > 0) {
    call.borders.live_length = static_cast<const int32_t*>(operands.back().data);
  }
  if (signature.initial_states > 0) call.initial = operands[signature.own_operands()].data;

  (signature.recurs() ? call.gates : call.x) = operands[0].data;
  if (signature.op == Op::kRecurrence) call.x = operands[1].data;
  if (call.gradient) {
    call.y = operands[1].data;
    call.dy = operands[2].data;
  }
  if (results.size() == 1) call.result = results[0];
  if (results.size() > 1) {
    call.d_gates = results[0];
    call.result = results[1];
  }
  if (results.size() > 2) call.d_initial = results[2];
  return call;
}

SelectCall BindSelect(const Signature& signature, const std::vector<Buffer>& operands,
                      const std::vector<void*>& results) {
  SelectCall call;
  call.gradient = signature.op == Op::kSelectGrad;
  call.type = operands[0].type;
  call.element_bytes = operands[0].element_bytes;
  call.view = ViewAround(signature, operands[0].shape);
  if (call.gradient) call.view.length = operands[2].shape->front();
  if (operands[0].is_complex) {
    call.element_bytes /= 2;
    call.view.inner = static_cast<uint64_t>(call.view.inner) * 2;
  }
  call.indices = IndicesOf(operands[1]);
  call.input = operands[0].data;
  if (!results.empty()) call.result = results[0];
  return call;
}

}  // namespace

std::optional<Op> FindOp(std::string_view name) { return Find<Op>(kOpNames, name); }

std::optional<CombinerKind> FindCombiner(std::string_view name) {
  return Find<CombinerKind>(kCombinerNames, name);
}

int Signature::own_operands() const {
  const auto& names = kOperandNames[static_cast<int>(op)];
  return std::find(std::begin(names), std::end(names), "") - std::begin(names);
}

std::optional<int> Signature::reusable_operand() const {
  if (selects() || exclusive) return std::nullopt;
  return own_operands() - 1;  // x, b or the upstream gradient: each is read only where it stands.
}

Error InferShapes(const Signature& signature, const std::vector<Buffer>& operands,
                  std::vector<Shape>& results) {
  if (Error error = CheckCounts(signature, operands.size())) return error;
  return (signature.selects() ? InferSelectShapes : InferScanShapes)(signature, operands, results);
}

Error CheckTypes(const Signature& signature, const std::vector<Buffer>& operands) {
  const Buffer& first = operands[0];
  const bool takes_integers =
      signature.op == Op::kScan && signature.combiner != CombinerKind::kLogSumExp;
  const bool computable = (IsFloating(first.type) || (takes_integers && IsInteger(first.type))) &&
                          (signature.selects() || !first.is_complex);
  if (signature.op != Op::kSelect && !computable) {
    return Fail(kOperandNames[static_cast<int>(signature.op)][0], " must be floating-point",
                takes_integers ? ", int32 or int64." : ".");
  }
  const int values = signature.selects() ? 1 : signature.row_splits_operand();
  for (int i = 1; i < values; ++i) {
    if (operands[i].type != first.type) return Fail("Operand ", i, " must have operand 0's type.");
  }
  const int index_operands = signature.selects() ? 1 : signature.row_splits + signature.segment_ids;
  if (index_operands > 0 && !IsInteger(operands[values].type)) {
    return Fail("Operand ", values, " must be int32 or int64.");
  }
  if (signature.live_lengths > 0 &&
      (operands.back().type != DataType::kInt32 || !operands.back().shape->empty())) {
    return Fail("The live length must be an int32 scalar.");
  }
  return {};
}

Call Bind(const Signature& signature, const std::vector<Buffer>& operands,
          const std::vector<void*>& results) {
  if (signature.selects()) return BindSelect(signature, operands, results);
  return BindScan(signature, operands, results);
}

}  // namespace keras_scan
