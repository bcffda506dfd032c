// What the families' launchers do with plain memory.

#ifndef CC_CPU_MEMORY_H_
#define CC_CPU_MEMORY_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cc/core/types.h"
#include "cc/cpu/threads.h"
#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {

// The workspace must have been given `alignment` bytes to spare.
inline char* Aligned(void* workspace, uintptr_t alignment) {
  return static_cast<char*>(workspace) + -reinterpret_cast<uintptr_t>(workspace) % alignment;
}

// Calls work(begin, end) on parts of a range, in parallel.
template <class Work>
void InParts(const Threads& threads, int64_t size, int64_t part, Work work) {
  ParallelFor(threads, CeilDiv(size, part),
              [&](int64_t i) { work(i * part, std::min(size, (i + 1) * part)); });
}

inline void Clear(const Threads& threads, void* memory, int64_t bytes) {
  if (bytes == 0) return;
  InParts(threads, bytes, 8 * kTaskElements, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(memory) + begin, 0, end - begin);
  });
}

}  // namespace keras_scan::cpu

#endif  // CC_CPU_MEMORY_H_
