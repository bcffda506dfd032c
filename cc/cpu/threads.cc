#include "cc/cpu/threads.h"

#include <algorithm>
#include <memory>
#include <thread>

#include "hwy/cache_control.h"

namespace keras_scan::cpu {

void ParallelFor(const Threads& threads, int64_t count, const std::function<void(int64_t)>& task) {
  const int64_t helpers = std::min<int64_t>(threads.count, count) - 1;
  if (helpers <= 0) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  struct Progress {
    std::atomic<int64_t> started{0}, finished{0};
  };
  // A helper may first run after this call has returned. It then touches only `progress`.
  const auto progress = std::make_shared<Progress>();
  const auto work = [progress, count, task = &task] {
    int64_t done = 0;
    for (int64_t i; (i = progress->started.fetch_add(1)) < count; ++done) (*task)(i);
    progress->finished.fetch_add(done);
  };
  for (int64_t i = 0; i < helpers; ++i) threads.schedule(work);
  work();
  WaitFor(progress->finished, count);
}

void WaitFor(const std::atomic<int64_t>& counter, int64_t value) {
  WaitUntil([&] { return counter.load(std::memory_order_acquire) >= value; });
}

void WaitUntil(const std::function<bool()>& is_done) {
  // A task takes microseconds, less than a sleep would. A longer wait means that it lost its core.
  constexpr int kSpinsBeforeYielding = 1000;
  for (int spins = 0; !is_done();) {
    if (spins < kSpinsBeforeYielding) {
      ++spins;
      hwy::Pause();
    } else {
      std::this_thread::yield();
    }
  }
}

}  // namespace keras_scan::cpu
