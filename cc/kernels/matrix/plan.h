// How a matrix recurrence is cut into tasks, and where they keep things in the workspace.
//
// A state's columns are independent, so a *tile* of them is run through a whole row at a time. All
// tiles of a group add to the same gradients of q and k. A task takes a fixed *share* of them in
// turn, and adds to a copy of its own. The copies are then added in order, so no bit depends on
// which worker ran what.

#ifndef CC_KERNELS_MATRIX_PLAN_H_
#define CC_KERNELS_MATRIX_PLAN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cc/kernels/matrix/call.h"

namespace keras_scan::matrix {

inline constexpr int kTileBytes = 128;

// The gradient keeps a state every kSpan steps. From one of those it replays a span, keeping a
// state every kChunk steps; and from one of those a chunk, keeping them all. So it stays in the
// cache.
inline constexpr int kSpan = 128, kChunk = 8;

// The states that a worker changes in place, which need its fastest memory.
// A gradient has an adjoint, and a selective scan has rates and their gradient.
enum NearState { kRunning, kAdjoint, kRates, kRatesGradient };

// What a device would like.
struct Appetite {
  int64_t tasks, workers;
  int64_t state_per_copied;  // Elements of all steps' states, for each one in the copies.
};

struct Plan {
  Plan(const MatrixCall& call, const Call& buffers, const Appetite& appetite)
      : width(kTileBytes / call.element_bytes),
        tiles_of_head(CeilDiv(call.values, width)),
        shares(call.heads * tiles_of_head),
        state_size(call.keys * width),
        near_states(1 + call.is_gradient + (call.kind == Kind::kSelective ? kRates : 0)) {
    for (int i = 0; i < kSummedCount; ++i) {
      const Buffer* summed = FindSummed(buffers, i);
      copy_offsets[i + 1] = copy_offsets[i] + (summed ? summed->size() : 0);
    }
    const int64_t steps = call.rows.steps, lines = call.rows.count * call.groups;
    if (call.is_gradient) {
      const int64_t per_step = std::max<int64_t>(copy_size() / std::max<int64_t>(steps, 1), 1);
      const int64_t affordable = 1 + call.groups * call.heads * call.keys * call.values /
                                         (per_step * appetite.state_per_copied);
      const int64_t most = std::min({shares, affordable, CeilDiv(appetite.tasks, lines)});
      if (most < shares) shares = int64_t{1} << (63 - __builtin_clzll(most));  // These balance.
      chunk_states = std::min<int64_t>(kChunk, steps);
      span_states = std::min<int64_t>(kSpan, steps) / kChunk;
      row_states = steps / kSpan;
      copies = shares - 1;
    }
    tasks = lines * shares;
    // Short rows leave most of a worker's room unused. So all of it is no more than every state.
    const int64_t states = (steps + call.rows.count) * call.groups * call.heads * tiles_of_head;
    const int64_t most_workers =
        call.is_gradient ? CeilDiv(states, worker_size() / state_size) : tasks;
    workers = std::min({tasks, most_workers, appetite.workers});
    checkpoints_start = workers * worker_size();
    rates_start = checkpoints_start + call.groups * shares * row_states * state_size;
    const Buffer* d_rates = buffers.Find("d_rates");
    copies_start = rates_start + (d_rates ? call.rows.count * d_rates->size() : 0);
  }

  // These count elements. A worker has its near states, and then those of a chunk and of a span.
  KS_INLINE int64_t worker_size() const {
    return (near_states + chunk_states + span_states + (chunk_states > 0)) * state_size;
  }
  KS_INLINE int64_t copy_size() const { return copy_offsets[kSummedCount]; }
  int64_t size() const { return copies_start + copies * copy_size(); }

  int64_t width, tiles_of_head, shares, tasks, workers;
  int64_t state_size;  // Of a tile.
  int64_t near_states, chunk_states = 0, span_states = 0, row_states = 0;
  int64_t copies = 0;  // The first share adds to the results themselves.
  int64_t copy_offsets[kSummedCount + 1] = {};
  int64_t checkpoints_start;
  int64_t rates_start;  // Of each row's share in the rates' gradient.
  int64_t copies_start;
};

// Arrays in the workspace that are added to a result once the tasks have run.
template <class T>
struct Addends {
  T* result;
  const T* first;
  int64_t size, count, stride;
};

template <class T, class Visitor>
void ForEachAddends(const MatrixCall& call, const Call& buffers, const Plan& plan,
                    const T* workspace, Visitor visit) {
  const auto into = [&](const Buffer* result, int64_t start, int64_t count, int64_t stride) {
    if (!result || count == 0) return;
    visit(Addends<T>{static_cast<T*>(result->data), workspace + start, result->size(), count,
                     stride});
  };
  for (int i = 0; i < kSummedCount; ++i) {
    into(FindSummed(buffers, i), plan.copies_start + plan.copy_offsets[i], plan.copies,
         plan.copy_size());
  }
  into(buffers.Find("d_rates"), plan.rates_start, call.rows.count, call.keys * call.values);
}

// Calls clear(memory, bytes) for all that the kernels only add to, or may not reach.
template <class Clear>
void ClearResults(const MatrixCall& call, const Call& buffers, Clear clear) {
  for (const Bound<Result>& result : buffers.results()) {
    bool is_added_to = result.spec->name == "d_rates";
    for (int i = 0; i < kSummedCount; ++i) is_added_to |= FindSummed(buffers, i) == &result;
    const bool is_padded = call.rows.padded && result.spec->shape.words.front().name == "steps";
    if (is_added_to || is_padded || call.has_no_state()) clear(result.data, result.bytes());
  }
}

}  // namespace keras_scan::matrix

#endif  // CC_KERNELS_MATRIX_PLAN_H_
