// Sizes that decide speed, chosen from the memory system's widths and not yet tuned on a GPU.

#ifndef CC_CUDA_TUNING_H_
#define CC_CUDA_TUNING_H_

#include "cc/core/portability.h"

namespace keras_scan::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kWarpSize;

// Blocks that a multiprocessor must be able to hold. With more, some passes spill registers.
inline constexpr int kResidentBlocks = 2;

// The widest load. A thread's elements come in packs of this size.
inline constexpr int kPackBytes = 16;

// Packs that a thread scans: as many as make 16 registers of summaries.
KS_INLINE constexpr int PacksPerThread(int element_bytes, int fields) {
  return (element_bytes == 2 ? 2 : 4) / fields;
}

// Packs across a tile that takes a carry: one 128-byte cache line. Wider tiles would be shorter,
// and leave more carries for each element.
inline constexpr int kMaxLinkedPacks = 8;

// Each level of the look-back tree joins 8 entries of the one below, and is read by one warp.
inline constexpr int kRadixBits = 3;
inline constexpr int kLevels = kWarps;

// Words that a thread of a selection loads before it stores any, to keep memory busy.
inline constexpr int kWordsPerThread = 4;

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_TUNING_H_
