// Parallel loops on a borrowed thread pool.

#ifndef CC_CPU_THREADS_H_
#define CC_CPU_THREADS_H_

#include <atomic>
#include <cstdint>
#include <functional>

namespace keras_scan::cpu {

struct Threads {
  int count = 1;
  std::function<void(std::function<void()>)> schedule;
};

// Runs task(0) to task(count - 1). They start in order, so a task may wait for an earlier one.
// The caller works too and waits only for tasks that have started, so it may be a pool thread.
void ParallelFor(const Threads& threads, int64_t count, const std::function<void(int64_t)>& task);

// Returns once another running task has raised `counter` to `value`.
void WaitFor(const std::atomic<int64_t>& counter, int64_t value);
void WaitUntil(const std::function<bool()>& is_done);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_THREADS_H_
