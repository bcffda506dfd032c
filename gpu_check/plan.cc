// Tells JAX what a custom call must give, as the XLA lowering tells TensorFlow.

#include <map>
#include <sstream>
#include <string>

#include "cc/kernels/devices.h"
#include "cc/kernels/specs.h"

namespace keras_scan {
namespace {

const std::map<std::string, Element> kElements = {{"float16", {DataType::kFloat16, 2}},
                                                  {"bfloat16", {DataType::kBFloat16, 2}},
                                                  {"float32", {DataType::kFloat32, 4}},
                                                  {"float64", {DataType::kFloat64, 8}},
                                                  {"int32", {DataType::kInt32, 4}},
                                                  {"int64", {DataType::kInt64, 8}},
                                                  {"complex64", {DataType::kFloat32, 8, true}},
                                                  {"complex128", {DataType::kFloat64, 16, true}}};

}  // namespace

// The request's words are the op's name, its attributes' values in the spec's order, and each
// operand's type, rank and sizes. The reply is a JSON string with the error, or a JSON list: for
// each result, the operand whose type it has (-1 for int64) and its shape; and then the workspace's
// size.
extern "C" const char* PlanCall(const char* request) {
  std::istringstream words(request);
  std::string word;
  words >> word;
  const OpSpec& spec = *FindSpec(word);
  Attributes attributes = spec.attributes;
  for (Attribute& attribute : attributes) {
    std::visit([&](auto& value) { words >> value; }, attribute.value);
  }
  std::vector<Buffer> operands;
  for (size_t rank; words >> word >> rank;) {
    std::vector<int64_t> shape(rank);
    for (int64_t& size : shape) words >> size;
    operands.push_back({shape, kElements.at(word)});
  }

  thread_local std::string reply;
  Call call(spec, attributes);
  if (Error error = call.Bind(operands)) return (reply = '"' + *error + '"').c_str();
  reply = "[";
  for (const Bound<Result>& result : call.results()) {
    reply += "[" + std::to_string(call.TypingOperand(*result.spec)) + ", " +
             ToString(result.shape) + "], ";
  }
  return (reply += std::to_string(cuda::WorkspaceBytes(call)) + "]").c_str();
}

}  // namespace keras_scan
