#include "cc/cpu/task_window.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cc/core/types.h"
#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {
namespace {

template <class T>
void Expand(const T* array, const Broadcast& broadcast, int64_t low, T* window) {
  const int64_t width = broadcast.innermost_size();
  const int64_t size = std::min(kWindowElements, broadcast.sources() * broadcast.repeats() - low);
  for (int64_t done = 0; done < size;) {
    const auto [source, length, rounds] = broadcast.RunAt(low + done);
    const int64_t count = std::min(length < width ? length : rounds * width, size - done);
    T* to = window + done;
    if (broadcast.keeps_innermost()) {
      std::copy_n(array + source, std::min(length, count), to);
      for (int64_t had = length; had < count; had *= 2) {
        std::copy_n(to, std::min(had, count - had), to + had);
      }
    } else {
      // A short run is filled in one go, and the next overwrites what was too much.
      for (int64_t i = 0, next = source; i < count; i += width, ++next) {
        const int64_t end = std::min(i + width, count);
        for (int64_t j = i; j < end; j += kMaxVectorBytes / 2 / sizeof(T)) {
          std::fill_n(to + j, kMaxVectorBytes / 2 / sizeof(T), T(array[next]));
        }
      }
    }
    done += count;
  }
}

}  // namespace

const void* ExpandWindow(int window, const void* array, int element_bytes,
                         const Broadcast& broadcast, int64_t low) {
  using Largest = Complex<double>;
  thread_local std::vector<Largest> windows[kWindowsOfAThread];
  windows[window].resize(kWindowElements + kMaxVectorBytes / sizeof(Largest));
  void* memory = windows[window].data();
  const auto expand = [&](auto zero) {
    using T = decltype(zero);
    Expand(static_cast<const T*>(array), broadcast, low, static_cast<T*>(memory));
  };
  if (element_bytes == 2) expand(uint16_t{});
  if (element_bytes == 4) expand(uint32_t{});
  if (element_bytes == 8) expand(uint64_t{});
  if (element_bytes == 16) expand(Largest{});
  return memory;
}

}  // namespace keras_scan::cpu
