// The weights as a walk reads them, padded with tags that no path can take.
//
// For sums over paths, each tag's best move into it is taken out of all its moves, as its `entry`.
// What is left is at most 0, so its exponential, the move's *odds*, cannot overflow.

#ifndef CC_KERNELS_CHAIN_TABLES_H_
#define CC_KERNELS_CHAIN_TABLES_H_

#include <cmath>
#include <cstdint>

#include "cc/core/types.h"
#include "cc/kernels/chain/plan.h"

namespace keras_scan::chain {

template <class T>
struct Tables {
  // A column has the moves into a tag. In the transposed table, it has those out of it.
  struct Moves {
    T *logs, *odds;
  };

  KS_INLINE Tables(const Plan& plan, void* workspace)
      : into{At<T>(workspace, plan.tables), At<T>(workspace, plan.tables) + plan.moves.size()},
        out_of{into.logs + 2 * plan.moves.size(), into.odds + 2 * plan.moves.size()},
        entry(into.logs + 4 * plan.moves.size()),
        start(entry + plan.width),
        end(start + plan.width),
        numbers(end + plan.width) {}

  // Fills in all that concerns the moves into one of the plan's `width` tags.
  KS_INLINE void Fill(const ChainCall& call, const Plan& plan, const Arrays<T>& arrays,
                      int64_t tag) const {
    const bool exists = tag < call.tags, takes_sums = call.kind != Kind::kViterbi;
    const auto move_from = [&](int64_t from) {
      return exists ? arrays.transitions[from * call.tags + tag] : T(0);
    };
    T best = kLowest<T>;
    for (int64_t from = 0; from < call.tags && !std::isnan(best); ++from) {
      if (!(move_from(from) <= best)) best = move_from(from);
    }
    const T taken_out = std::isnan(best) || (takes_sums && best > kLowest<T>) ? best : 0;
    entry[tag] = exists ? taken_out : kLowest<T>;
    start[tag] = exists ? arrays.start[tag] : kLowest<T>;
    end[tag] = exists ? arrays.end[tag] : kLowest<T>;
    numbers[tag] = tag;

    const int64_t lanes = plan.moves.lanes, depth = plan.moves.depth;
    const bool goes_forwards = call.kind != Kind::kGradient,
               goes_back = call.kind != Kind::kPartition;
    const int64_t column = plan.moves.At(0, tag);
    for (int64_t strip = 0; strip < plan.width; strip += lanes) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t from = strip + lane, transposed = strip * depth + tag * lanes + lane;
        const T log = from < call.tags ? move_from(from) - taken_out : kLowest<T>;
        const T odds = takes_sums && !(log < kNegligible) ? std::exp(log) : 0;
        const int64_t place = column + from * lanes;
        if (goes_forwards && from < depth) into.logs[place] = log, into.odds[place] = odds;
        if (goes_back && tag < depth) out_of.logs[transposed] = log, out_of.odds[transposed] = odds;
      }
    }
  }

  // Below this, odds would be subnormal, which is slow.
  static constexpr T kNegligible = sizeof(T) == 4 ? -87 : -708;

  Moves into, out_of;
  T *entry, *start, *end;
  T* numbers;  // 0, 1, 2 and so on.
};

}  // namespace keras_scan::chain

#endif  // CC_KERNELS_CHAIN_TABLES_H_
