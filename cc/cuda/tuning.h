// Sizes that decide speed. Those of the scans' large tiles and of the convolution follow from times
// on an H100, and the rest from the widths of the memory system. `python -m gpu_check` times them.

#ifndef CC_CUDA_TUNING_H_
#define CC_CUDA_TUNING_H_

namespace keras_scan::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kWarpSize;

// The widest load or store.
inline constexpr int kPackBytes = 16;

inline constexpr int kCacheLineBytes = 128;

// The shared memory that a block may have on every GPU, without and with asking for it.
inline constexpr int kSharedBytesUnasked = 48 * 1024;
inline constexpr int kMaxSharedBytes = 64 * 1024;

// Blocks that a multiprocessor must have the registers for. Only the GPUs that get large tiles have
// the shared memory for more than 3 of every pass.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
inline constexpr int kResidentBlocks = 4;
#else
inline constexpr int kResidentBlocks = 3;
#endif

// Shared memory for one tile of all of a pass's arrays. A multiprocessor must hold several, so that
// some load while others scan. An A100 or H100 has room for large ones, and a T4 or a consumer GPU
// does not.
inline constexpr int kLargeTileBytes = 44 * 1024, kSmallTileBytes = 14 * 1024;
inline constexpr int kRoomForLargeTiles = 160 * 1024;

// The width of a tile that is narrower than its steps.
inline constexpr int kStripBytes = 128;

// How far ahead of its own tile a block fetches one into the L2 cache.
inline constexpr int kTilesAhead = 100;

// Each level of the look-back tree joins this many spans of the one below.
inline constexpr int kRadix = 8;

// The rest between two looks at a tile's state that is not there yet.
inline constexpr int kPollNanoseconds = 100;

// Steps of a run in one turn of its loop. More would hold their addresses in registers.
inline constexpr int kUnrolledSteps = 3;

// Words that a thread loads before it stores any, to keep memory busy.
inline constexpr int kWordsPerThread = 8;

// The most blocks that sum a selection's repeated indices. All must start, even if none repeats.
inline constexpr int kRepeatBlocks = 1024;

// For gates that repeat: the threads that fill a GPU, the most sums that a gate has, and the shares
// that repay a thread.
inline constexpr int kSummingThreads = 256 * 1024;
inline constexpr int kMaxCopiesOfSums = 2048;
inline constexpr int kMinSharesInASum = 16;
inline constexpr int kShareBytesInFlight = 64;

// The largest recurrent kernel that one block takes, a float32 LSTM's of 128 units, and the most
// threads of such a block.
inline constexpr int kNarrowCellBytes = 256 * 1024, kNarrowCellThreads = 512;

// The most rows that it runs together.
inline constexpr int kCellRows = 4;

// Its rounds of weights that stay in registers, of which each takes 16.
inline constexpr int kHeldRounds = 2;

// Elements of a row that a thread works on together, in a wide cell's step and in a gate.
inline constexpr int kUnitsAtOnce = 4, kChannelsAtOnce = 4;

// For a matrix recurrence: the keys that repay a thread, the tasks that fill a GPU, and the most
// blocks, each of which needs room for a replay.
inline constexpr int kKeysPerThread = 4;
inline constexpr int kEnoughMatrixTasks = 2048;
inline constexpr int kMaxMatrixBlocks = 1024;

// Its state elements for each one in the copies of its gradients. With 12, every tile of Mamba-2's
// usual heads can have a copy, and so a block, to itself.
inline constexpr int kStatePerCopied = 12;

// Steps of one channel that a thread convolves at once, and the most taps that it keeps in
// registers. Mamba's and DeltaNet's kernels have 4.
inline constexpr int kConvolvedSteps = 16, kHeldTaps = 4;

// Steps of one group that a block gates, if it also sums their terms of the weights' gradients. If
// it does not, the most times that the blocks fill a GPU.
inline constexpr int kGatedSteps = 8, kGateWaves = 4;

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_TUNING_H_
