#include "cc/cpu/checks.h"

#include <algorithm>
#include <cstdint>
#include <string>

namespace keras_scan::cpu {

namespace {

template <class Index>
std::string Received(const Operand& spec, const Index* values, int64_t position) {
  return "Received: " + std::string(spec.name) + "[" + std::to_string(position) +
         "]=" + std::to_string(values[position]);
}

template <class Index>
Error CheckRowSplits(const Operand& spec, const Index* splits, int64_t rows, int64_t length,
                     bool may_end_early) {
  int64_t fault = std::is_sorted_until(splits, splits + rows + 1) - splits;
  if (fault > rows && (may_end_early ? splits[rows] > length : splits[rows] != length))
    fault = rows;
  if (splits[0] != 0) fault = 0;
  if (fault > rows) return {};
  return std::string(spec.name) + " must start at 0, never decrease, and end " +
         (may_end_early ? "within" : "at") + " the number of steps, " + std::to_string(length) +
         ". " + Received(spec, splits, fault);
}

template <class Index>
Error CheckIndices(const Operand& spec, const Index* indices, int64_t count, int64_t size) {
  const auto is_outside = [size](int64_t index) { return index < -size || index >= size; };
  const int64_t fault = std::find_if(indices, indices + count, is_outside) - indices;
  if (fault == count) return {};
  const std::string bound = std::to_string(size);
  return std::string(spec.name) + " must be in [-" + bound + ", " + bound + "). " +
         Received(spec, indices, fault);
}

// The size of a dimension, without any padding that XLA has added.
int64_t LiveSize(const Call& call, std::string_view dimension) {
  const int64_t size = call.sizes().Product(dimension);
  for (const Bound<Operand>& operand : call.operands()) {
    if (operand.spec->role != Role::kLiveLength || operand.spec->along != dimension) continue;
    return std::clamp<int64_t>(*static_cast<const int32_t*>(operand.data), 0, size);
  }
  return size;
}

template <class Index>
Error Check(const Call& call, const Bound<Operand>& operand) {
  const Operand& spec = *operand.spec;
  const auto* values = static_cast<const Index*>(operand.data);
  if (spec.role == Role::kRowSplits) {
    const std::string_view flag = spec.may_end_early_if;
    return CheckRowSplits(spec, values, operand.size() - 1, LiveSize(call, spec.along),
                          !flag.empty() && call.attribute<bool>(flag));
  }
  if (spec.role == Role::kIndices)
    return CheckIndices(spec, values, operand.size(), LiveSize(call, spec.along));
  return {};
}

}  // namespace

Error CheckPositions(const Call& call) {
  for (const Bound<Operand>& operand : call.operands()) {
    const auto check = operand.element.bytes == 8 ? Check<int64_t> : Check<int32_t>;
    if (Error error = check(call, operand)) return error;
  }
  return {};
}

}  // namespace keras_scan::cpu
