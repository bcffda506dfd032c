// A linear chain. A *path* gives each step of a segment a tag, and its score is the sum of
// start[its first tag], each step's score, transitions[a tag, the next] and end[its last tag].
//
//   log_partition  the log of the sum of exp(score) over all paths, added up over a row's segments
//   arrivals       what ChainPartitionGrad needs: see walk.h. No gradient passes through it
//   marginals      the probability of each tag at each step, or 0 if no path is possible
//   best_score     the greatest score, added up likewise, and `tags` that path

#include <string_view>
#include <utility>
#include <vector>

#include "cc/kernels/chain/call.h"
#include "cc/kernels/families.h"

namespace keras_scan::chain {
namespace {

constexpr char kOfSteps[] = "steps tags", kOfMoves[] = "tags tags";

OpSpec OverChains(std::string_view name, std::vector<Result> results,
                  const std::vector<Operand>& more = {}) {
  const char* for_each_tag = "have an entry for each tag";
  OpSpec spec{name,
              {{"scores", kOfSteps, "be a matrix"},
               {"transitions", kOfMoves, "have a row and a column for each tag"},
               {"start", "tags", for_each_tag},
               {"end", "tags", for_each_tag}},
              std::move(results),
              {},
              Types::kWideFloats};
  spec.operands.insert(spec.operands.end(), more.begin(), more.end());
  spec.unpadded = "tags";
  return WithRows(spec);
}

}  // namespace

std::vector<OpSpec> Specs() {
  Result tags{"tags", "steps"};
  tags.like = "row_splits";  // JAX may have no int64.
  return {OverChains("ChainPartition", {{"log_partition", "rows"}, {"arrivals", kOfSteps}}),
          OverChains("ChainPartitionGrad",
                     {{"d_scores", kOfSteps},
                      {"d_transitions", kOfMoves},
                      {"d_start", "tags"},
                      {"d_end", "tags"}},
                     {{"arrivals", kOfSteps, "have the shape of scores"},
                      {"d_log_partition", "rows", "have an entry for each row"}}),
          OverChains("ChainMarginals", {{"marginals", kOfSteps}}),
          OverChains("Viterbi", {tags, {"best_score", "rows"}})};
}

ChainCall::ChainCall(const Call& call)
    : kind(call.Find("d_scores")    ? Kind::kGradient
           : call.Find("marginals") ? Kind::kMarginals
           : call.Find("tags")      ? Kind::kViterbi
                                    : Kind::kPartition),
      element_bytes(call.element().bytes),
      rows(call),
      tags(call.sizes().Product("tags")) {}

template <class T>
Arrays<T>::Arrays(const Call& call)
    : scores(call.data<T>("scores")),
      transitions(call.data<T>("transitions")),
      start(call.data<T>("start")),
      end(call.data<T>("end")),
      d_log_partition(call.data<T>("d_log_partition")),
      arrivals(call.data<T>(call.Find("marginals") ? "marginals" : "arrivals")),
      of_rows(call.data<T>(call.Find("tags") ? "best_score" : "log_partition")),
      marginals(call.data<T>(call.Find("marginals") ? "marginals" : "d_scores")),
      d_transitions(call.data<T>("d_transitions")),
      d_start(call.data<T>("d_start")),
      d_end(call.data<T>("d_end")),
      tags(call.MutableIndices("tags")) {}

template struct Arrays<float>;
template struct Arrays<double>;

}  // namespace keras_scan::chain
