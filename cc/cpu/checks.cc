#include "cc/cpu/checks.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string>
#include <type_traits>

#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {

namespace {

template <class Index>
std::string Received(const Operand& spec, const Index* values, int64_t position) {
  return "Received: " + std::string(spec.name) + "[" + std::to_string(position) +
         "]=" + std::to_string(values[position]);
}

// Whether some splits, and the one after them, are in order and not negative. It has no branch, and
// a fixed count, so that the compiler makes vectors of it.
template <class Index>
bool BlockIsSorted(const Index* splits) {
  using Unsigned = std::make_unsigned_t<Index>;
  Unsigned signs = splits[0];
  for (int64_t i = 0; i < kTaskElements; ++i) {
    signs |= splits[i + 1] | (static_cast<Unsigned>(splits[i + 1]) - splits[i]);
  }
  return static_cast<Index>(signs) >= 0;
}

// The position of the first split that is below the one before, or `count`.
template <class Index>
int64_t FirstDecrease(const Index* splits, int64_t count, const Threads& threads) {
  const int64_t blocks = (count - 1) / kTaskElements;
  std::atomic<bool> are_sorted = true;
  ParallelFor(threads, blocks, [&](int64_t block) {
    if (!BlockIsSorted(splits + block * kTaskElements)) are_sorted = false;
  });
  return std::is_sorted_until(splits + (are_sorted ? blocks * kTaskElements : 0), splits + count) -
         splits;
}

template <class Index>
Error CheckRowSplits(const Operand& spec, const Index* splits, int64_t rows, int64_t length,
                     bool may_end_early, const Threads& threads) {
  int64_t fault = FirstDecrease(splits, rows + 1, threads);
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
Error Check(const Call& call, const Bound<Operand>& operand, const Threads& threads) {
  const Operand& spec = *operand.spec;
  const auto* values = static_cast<const Index*>(operand.data);
  if (spec.role == Role::kRowSplits) {
    const std::string_view flag = spec.may_end_early_if;
    return CheckRowSplits(spec, values, operand.size() - 1, LiveSize(call, spec.along),
                          !flag.empty() && call.attribute<bool>(flag), threads);
  }
  if (spec.role == Role::kIndices)
    return CheckIndices(spec, values, operand.size(), LiveSize(call, spec.along));
  return {};
}

}  // namespace

Error CheckPositions(const Call& call, const Threads& threads) {
  for (const Bound<Operand>& operand : call.operands()) {
    const auto check = operand.element.bytes == 8 ? Check<int64_t> : Check<int32_t>;
    if (Error error = check(call, operand, threads)) return error;
  }
  return {};
}

}  // namespace keras_scan::cpu
