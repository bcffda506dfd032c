// Recurrences whose state is a matrix. Each gives y = q S, and a decay is a factor, not a
// logarithm.
//
//   MatrixRecurrence  S = decay * S + outer(b, a S) + outer(k, v)
//   DeltaRule         S = decay * S, then S += outer(k, beta * (v - k S))
//   SelectiveScan     S = exp(delta * rates) * S + outer(k, delta * v)

#include <string_view>
#include <vector>

#include "cc/kernels/families.h"
#include "cc/kernels/matrix/call.h"

namespace keras_scan::matrix {
namespace {

constexpr char kKeys[] = "steps groups keys", kValues[] = "steps groups heads values";
constexpr char kChannels[] = "steps values";
constexpr char kAsQ[] = "have the shape of q", kForEachRow[] = "hold each row's state";

std::vector<OpSpec> WithHeads(std::string_view name, std::string_view gradient_name,
                              std::vector<Differentiable> operands) {
  Operand decay{"decay", "steps groups heads keys", "have 1 entry for a head, or one for each key"};
  decay.broadcasts = true;
  decay.along = "keys";
  operands.insert(operands.begin(), {{{"q", kKeys, "have rank 3"}, "d_q"},
                                     {{"k", kKeys, kAsQ}, "d_k"},
                                     {{"v", kValues, "have the steps and groups of q"}, "d_v"},
                                     {decay, "d_decay"}});
  operands.push_back(
      {{"initial_state", "rows groups heads keys values", kForEachRow}, "d_initial_state"});
  return SpecsOverRows(name, gradient_name, operands, kValues);
}

std::vector<OpSpec> Selective() {
  return SpecsOverRows("SelectiveScan", "SelectiveScanGrad",
                       {{{"q", "steps keys", "be a matrix"}, "d_q"},
                        {{"k", "steps keys", kAsQ}, "d_k"},
                        {{"v", kChannels, "have the steps of q"}, "d_v"},
                        {{"delta", kChannels, "have the shape of v"}, "d_delta"},
                        {{"rates", "keys values", "have a state's shape"}, "d_rates"},
                        {{"initial_state", "rows keys values", kForEachRow}, "d_initial_state"}},
                       kChannels);
}

Kind KindOf(const Call& call) {
  if (call.Find("rates")) return Kind::kSelective;
  return call.Find("beta") ? Kind::kDelta : call.Find("a") ? Kind::kLowRank : Kind::kLinear;
}

}  // namespace

std::vector<OpSpec> Specs() {
  std::vector<OpSpec> specs;
  for (const std::vector<OpSpec>& pair :
       {WithHeads("MatrixRecurrence", "MatrixRecurrenceGrad",
                  {{{"a", kKeys, kAsQ, "num_low_ranks"}, "d_a"},
                   {{"b", kKeys, kAsQ, "num_low_ranks"}, "d_b"}}),
        WithHeads("DeltaRule", "DeltaRuleGrad",
                  {{{"beta", "steps groups heads", "have an entry for each head"}, "d_beta"}}),
        Selective()}) {
    specs.insert(specs.end(), pair.begin(), pair.end());
  }
  return specs;
}

MatrixCall::MatrixCall(const Call& call)
    : kind(KindOf(call)),
      is_gradient(call.Find("dy")),
      element_bytes(call.element().bytes),
      rows(call),
      groups(call.sizes().Product("groups")),
      heads(call.sizes().Product("heads")),
      keys(call.sizes().Product("keys")),
      values(call.sizes().Product("values")),
      decays(call.Find("decay") ? call.Find("decay")->shape->back() : 0) {}

const Buffer* FindInput(const Call& call, int input) {
  constexpr const char* kNames[kInputCount] = {"q",    "k", "a",     "b", "decay",
                                               "beta", "v", "delta", "dy"};
  return call.Find(kNames[input]);
}

const Buffer* FindSummed(const Call& call, int summed) {
  constexpr const char* kNames[kSummedCount] = {"d_q", "d_k", "d_decay", "d_beta", "d_a", "d_b"};
  return call.Find(kNames[summed]);
}

template <class T>
Arrays<T>::Arrays(const Call& call)
    : rates(call.data<T>("rates")),
      initial_state(call.data<T>("initial_state")),
      d_final_state(call.data<T>("d_final_state")),
      y(call.data<T>("y")),
      final_state(call.data<T>("final_state")),
      d_v(call.data<T>("d_v")),
      d_delta(call.data<T>("d_delta")),
      d_initial_state(call.data<T>("d_initial_state")) {
  for (int i = 0; i < kInputCount; ++i) {
    const Buffer* buffer = FindInput(call, i);
    inputs[i] = buffer ? static_cast<const T*>(buffer->data) : nullptr;
  }
  for (int i = 0; i < kSummedCount; ++i) {
    const Buffer* buffer = FindSummed(call, i);
    summed[i] = buffer ? static_cast<T*>(buffer->data) : nullptr;
  }
}

template struct Arrays<float>;
template struct Arrays<double>;

}  // namespace keras_scan::matrix
