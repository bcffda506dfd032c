// Sizes that decide speed. None makes a result depend on the thread count.

#ifndef CC_CPU_TUNING_H_
#define CC_CPU_TUNING_H_

#include <cstdint>

namespace keras_scan::cpu {

// Elements in a task. Its inputs stay in the L2 cache between being totalled and being scanned.
inline constexpr int64_t kTaskElements = 32 * 1024;

// Steps in a task, at least. It keeps the carries between tasks under 4% of the output.
inline constexpr int64_t kMinTaskSteps = 128;

// Channels in a task, at most. Their running values stay in the L1 cache.
inline constexpr int64_t kMaxTaskWidth = 1024;

// Channels that repay a task of their own. They fill the widest vector of the narrowest elements.
inline constexpr int64_t kMinTaskWidth = 32;

// This many independent lines saturate memory, so they are not cut along their length.
inline constexpr int64_t kEnoughLines = 8;

// Sums this short are not cut either, if that could make them decrease.
inline constexpr int64_t kLongestCdf = 10'000;

// Elements that the wide walker takes a column at a time. With more, memory would be read so far
// out of order that AMD's CPUs take up to twice as long.
inline constexpr int64_t kTileElements = 64;

// The same, and the steps that they span at least, where arithmetic takes longer than memory does:
// for 16-bit elements, and for gates that repeat.
inline constexpr int64_t kLongTileElements = 256;
inline constexpr int64_t kMinLongTileSteps = 2;

// How far ahead memory is requested.
inline constexpr int64_t kPrefetchElements = 1024;

// Whether to request memory that is read in order. That gains Intel's CPUs a tenth over their own
// prefetcher, and costs AMD's up to a third.
inline bool PrefetchesStreams() {
#ifdef __x86_64__
  return !__builtin_cpu_is("amd");
#else
  return true;
#endif
}

// Rows that average no more steps than this are marked through bytes.
inline constexpr int64_t kStepsInAShortRow = 16;

// Vectors that are walked as marked ones at a time, where restarts are close together. No tile has
// more steps.
inline constexpr int64_t kMarkedVectors = 16;

// Vectors that one stage of a long computation runs over before the next does. The CPU overlaps
// only so many instructions, and a staged combiner's Join is more than that.
inline constexpr int64_t kStageVectors = 16;

// Fewer steps than this between restarts would leave too many plain stages part empty.
inline constexpr int64_t kMinPlainStagedSteps = 128;

// Elements of a broadcast array that are expanded at once, and how many of them lie behind the
// walk. The wide walker goes back by up to a tile.
inline constexpr int64_t kWindowElements = 4096;
inline constexpr int64_t kWindowMargin = 512;

// For a selection: the words that a plan of shuffles covers at least, and the uses that repay it.
inline constexpr int64_t kMinShuffledWords = 128;
inline constexpr int64_t kMinUsesOfAPlan = 16;

// Copies of the sums for gates that repeat, at most, and the shares in each that repay a copy.
inline constexpr int64_t kMaxCopiesOfSums = 64;
inline constexpr int64_t kMinSharesInASum = 16;

// Smaller calls use AVX2. AVX-512 lowers some CPUs' clocks, which costs the caller more.
inline constexpr int64_t kMinAvx512Elements = 16 * 1024;

// Rows in a tile of a product. With 2 or 4 vectors of columns, their sums fill most registers.
inline constexpr int64_t kProductRows = 6;

// Rows that a thread runs through a cell at once, at most. More were no faster, and balance worse.
inline constexpr int64_t kMaxCellSeats = 3 * kProductRows;

// Threads that run a cell, at most, and the work that repays waking one.
inline constexpr int64_t kMaxCellTasks = 128;
inline constexpr int64_t kMinTaskMultiplyAdds = 2'000'000;

// Threads that share each step's product for a single row, and the work in a step that repays one.
inline constexpr int64_t kMaxCrewSize = 4;
inline constexpr int64_t kMinCrewMultiplyAdds = 64 * 1024;

// Fewer steps than this read a cell's weights where they are.
inline constexpr int64_t kMinStepsToPack = 8;

// For a matrix recurrence: the tasks that its gradient is cut into if it can be, the most threads,
// and the state elements that repay waking one.
inline constexpr int64_t kEnoughMatrixTasks = 16;
inline constexpr int64_t kMaxMatrixThreads = 64;
inline constexpr int64_t kMinTaskStateElements = 500'000;

inline constexpr int64_t kCacheLineBytes = 64;

// The widest vector of any target.
inline constexpr int64_t kMaxVectorBytes = 64;

}  // namespace keras_scan::cpu

#endif  // CC_CPU_TUNING_H_
