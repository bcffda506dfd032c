// How a thread reads an array that is smaller than its tensor: through a window of a few thousand
// elements, which it expands into its cache. The walkers then load whole vectors as from any array.

#ifndef CC_CPU_TASK_WINDOW_H_
#define CC_CPU_TASK_WINDOW_H_

#include <cstdint>

#include "cc/core/broadcast.h"

namespace keras_scan::cpu {

inline constexpr int kWindowsOfAThread = 2;

// Expands the elements from `low` on, into one of this thread's windows, and returns its start.
const void* ExpandWindow(int window, const void* array, int element_bytes,
                         const Broadcast& broadcast, int64_t low);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_TASK_WINDOW_H_
