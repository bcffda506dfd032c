// Where a task's segments begin, as a bit for each step. So a walker needs no list of segments, and
// its vectors run on across boundaries of any source.

#ifndef CC_CPU_TASK_HEAD_FLAGS_H_
#define CC_CPU_TASK_HEAD_FLAGS_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "cc/core/route.h"
#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {

// A step that cannot share a vector. It has a state, starts the count of positions again, or lacks
// a neighbour that a vector would read.
struct Stop {
  int64_t step;
  int64_t position;      // As a site gives it.
  int64_t state_offset;  // Or -1.
  uint32_t restarts;     // HeadFlags::RestartsFrom that step.
};

// Steps are counted in the order walked, from the first that is marked.
class HeadFlags {
 public:
  static constexpr int64_t kMaxSteps = kTaskElements;

  // Marks the steps [low, high) in memory, and the one walked after them. Row splits must be valid.
  void Draw(const Route& route, int64_t low, int64_t high, bool holds_positions);

  int64_t steps() const { return steps_; }
  int64_t first_in_memory() const { return first_in_memory_; }
  int64_t PositionOf(const Route& route, int64_t step) const;

  // In the order walked.
  const std::vector<Stop>& stops() const { return stops_; }

  // Bit i says whether `step + i` takes nothing from the step before. A skipped step restarts, and
  // so does the one after it.
  KS_INLINE uint32_t RestartsFrom(int64_t step) const { return restarts_.From(step); }
  // Only for a route that skips steps, as is NextSkipped.
  KS_INLINE bool IsSkipped(int64_t step) const { return skipped_.From(step) & 1; }

  // These give `end` if there is none from `step` on before that.
  KS_INLINE int64_t NextRestart(int64_t step, int64_t end) const {
    return restarts_.Next(step, end);
  }
  KS_INLINE int64_t NextSkipped(int64_t step, int64_t end) const {
    return skipped_.Next(step, end);
  }

 private:
  struct Bits {
    static constexpr int64_t kMargin = 64;  // Before step 0, for the step walked before it.

    void Set(int64_t step) { words[(step + kMargin) >> 6] |= uint64_t{1} << (step & 63); }

    KS_INLINE uint32_t From(int64_t step) const {
      uint64_t word;
      std::memcpy(&word, reinterpret_cast<const char*>(words) + ((step + kMargin) >> 3), 8);
      return word >> (step & 7);
    }

    KS_INLINE int64_t Next(int64_t step, int64_t end) const {
      for (; step < end; step = (step | 63) + 1) {
        const uint64_t word = words[(step + kMargin) >> 6] >> (step & 63);
        if (word != 0) return std::min(step + __builtin_ctzll(word), end);
      }
      return end;
    }

    uint64_t words[kMaxSteps / 64 + 3];
  };

  template <class Index>
  void MarkBoundaries(const Route& route);
  void StopAtRows(const Route& route, int64_t low, int64_t high);
  void StopAtEdges(const Route& route);

  int64_t StepOf(const Route& route, int64_t in_memory) const {
    return route.reverse ? first_in_memory_ - in_memory : in_memory - first_in_memory_;
  }

  int64_t steps_, first_in_memory_;
  Bits skipped_, restarts_;
  uint8_t bytes_[kMaxSteps + 2 * Bits::kMargin];
  std::vector<Stop> stops_;
};

}  // namespace keras_scan::cpu

#endif  // CC_CPU_TASK_HEAD_FLAGS_H_
