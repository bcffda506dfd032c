// Runs an op on the device under test, through its spec.

#ifndef TESTS_CC_RUN_OP_H_
#define TESTS_CC_RUN_OP_H_

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "cc/kernels/specs.h"
#include "gtest/gtest.h"
#include "tests/cc/array.h"
#include "tests/cc/device.h"

namespace keras_scan {

template <class T>
using ByName = std::map<std::string_view, T>;

// Takes those of `operands` and `results` that the op has. With `in_place`, a result that may take
// over an operand's buffer starts as a copy of that operand, and stands for it.
inline Error RunOp(std::string_view op, ByName<Attribute::Value> values,
                   const ByName<Buffer>& operands, const ByName<Array*>& results,
                   bool in_place = false) {
  const OpSpec& spec = *FindSpec(op);
  std::vector<Buffer> buffers;
  for (const Operand& operand : spec.operands) {
    values[operand.count] = static_cast<int64_t>(operands.count(operand.name));
    if (operands.count(operand.name)) buffers.push_back(operands.at(operand.name));
  }
  Attributes attributes = spec.attributes;
  for (Attribute& attribute : attributes) {
    if (values.count(attribute.name)) attribute.value = values[attribute.name];
  }

  Call planned(spec, attributes);
  EXPECT_EQ(planned.Bind(buffers), std::nullopt);
  for (size_t i = 0; in_place && i < planned.results().size(); ++i) {
    if (planned.ReusableOperand(i) < 0) continue;
    Buffer& reused = buffers[planned.ReusableOperand(i)];
    void* result = results.at(planned.results()[i].spec->name)->data();
    reused.data = std::memcpy(result, reused.data, reused.bytes());
  }
  Call call(spec, attributes);
  if (Error error = call.Bind(std::move(buffers))) return error;
  for (size_t i = 0; i < call.results().size(); ++i) {
    call.PlaceResult(i, results.at(call.results()[i].spec->name)->data());
  }
  return device::Run(call);
}

}  // namespace keras_scan

#endif  // TESTS_CC_RUN_OP_H_
