// Where a call keeps things in its workspace.
//
// The rows are dealt out to a fixed number of *parts*. Each has its own sums of the weights'
// gradients, which are then added in order, so no bit depends on which thread ran what.

#ifndef CC_KERNELS_CHAIN_PLAN_H_
#define CC_KERNELS_CHAIN_PLAN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cc/core/team.h"
#include "cc/kernels/chain/call.h"

namespace keras_scan::chain {

// Terms of a sum over the tags that are under way together.
inline constexpr int kChains = 4;

// The vectors, with an entry for each tag, that a part works in.
enum Vector { kScratch, kLogs, kOdds, kMarginals, kArrivals, kWeights, kVectorCount };

// A matrix as strips of `lanes` columns, each of which is contiguous.
struct Strips {
  KS_INLINE int64_t size() const { return depth * width; }
  KS_INLINE int64_t At(int64_t row, int64_t column) const {
    return (column - column % lanes) * depth + row * lanes + column % lanes;
  }

  int64_t depth, width, lanes;
};

struct Plan {
  // A device would like so many parts, and has vectors of so many lanes: a multiple of kChains.
  Plan(const ChainCall& call, int64_t most_parts, int64_t lanes)
      : width(RoundUp(call.tags, lanes)),
        moves{RoundUp(call.tags, kChains), width, lanes},
        sums{call.kind == Kind::kGradient ? call.tags + 2 : 0, width, lanes},
        parts(std::min(call.rows.count, most_parts)) {
    const size_t element = call.element_bytes;
    tables = (parts + 1) * sums.size() * sizeof(double);
    of_parts = tables + (4 * moves.size() + 4 * width) * element;
    arrivals = of_parts + parts * part_size() * element;
    end = arrivals + (call.kind == Kind::kViterbi ? call.rows.steps * call.tags * element : 0);
  }

  // Its vectors, and then its recent sums.
  KS_INLINE int64_t part_size() const { return kVectorCount * width + sums.size(); }

  int64_t width;  // The tags, padded.
  Strips moves;
  Strips sums;  // A row for each tag that a move ends in, one for `start`, and one for `end`.
  int64_t parts;
  // In bytes. It starts with the sums of all parts in float64, and then each part's.
  size_t tables, of_parts, arrivals, end;
};

// Gives the weights' gradients that belong to one tag, from the sums of all parts.
template <class T>
KS_INLINE void GiveSums(const ChainCall& call, const Plan& plan, const Arrays<T>& arrays,
                        const double* sums, int64_t tag) {
  const double* const column = sums + plan.sums.At(0, tag);
  for (int64_t next = 0; next < call.tags; ++next) {
    arrays.d_transitions[tag * call.tags + next] = column[next * plan.sums.lanes];
  }
  arrays.d_start[tag] = column[call.tags * plan.sums.lanes];
  arrays.d_end[tag] = column[(call.tags + 1) * plan.sums.lanes];
}

}  // namespace keras_scan::chain

#endif  // CC_KERNELS_CHAIN_PLAN_H_
