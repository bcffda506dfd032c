// A call of one of a chain's ops, as its kernels see it. spec.cc explains the arrays.

#ifndef CC_KERNELS_CHAIN_CALL_H_
#define CC_KERNELS_CHAIN_CALL_H_

#include <cstdint>
#include <type_traits>

#include "cc/core/call.h"
#include "cc/core/rows.h"

namespace keras_scan::chain {

enum class Kind { kPartition, kGradient, kMarginals, kViterbi };

struct ChainCall {
  explicit ChainCall(const Call& call);

  // Calls `visit` with the kind as a constant.
  template <class Visitor>
  void VisitKind(Visitor visit) const {
    if (kind == Kind::kPartition) visit(std::integral_constant<Kind, Kind::kPartition>());
    if (kind == Kind::kGradient) visit(std::integral_constant<Kind, Kind::kGradient>());
    if (kind == Kind::kMarginals) visit(std::integral_constant<Kind, Kind::kMarginals>());
    if (kind == Kind::kViterbi) visit(std::integral_constant<Kind, Kind::kViterbi>());
  }

  Kind kind;
  int element_bytes;
  Rows rows;
  int64_t tags;
};

// Those that the op does not have are null.
template <class T>
struct Arrays {
  explicit Arrays(const Call& call);

  const T *scores, *transitions, *start, *end, *d_log_partition;
  T* arrivals;   // They stand in the marginals until those are known.
  T* of_rows;    // The log partition, or the best score.
  T* marginals;  // In a gradient, times d_log_partition.
  T *d_transitions, *d_start, *d_end;
  MutableIndexArray tags;
};

// Calls clear(memory, bytes) for the results that the rows may not cover.
template <class Clear>
void ClearResults(const ChainCall& call, const Call& buffers, Clear clear) {
  for (const Bound<Result>& result : buffers.results()) {
    const bool is_of_steps = result.spec->shape.words.front().name == "steps";
    if (is_of_steps && call.rows.padded) clear(result.data, result.bytes());
  }
}

}  // namespace keras_scan::chain

#endif  // CC_KERNELS_CHAIN_CALL_H_
