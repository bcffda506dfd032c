// Threads that share many short jobs, each of which must end before the next begins.
//
// Waking a thread takes longer than such a job, so the helpers wait by spinning. The leader takes
// any part that its helper has not begun, so it never depends on a helper having a core.

#ifndef CC_CPU_CREW_H_
#define CC_CPU_CREW_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

#include "cc/cpu/threads.h"
#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {

class Crew {
 public:
  // Calls `lead` with a crew that cuts each job into `size` parts, up to kMaxCrewSize.
  static void Gather(const Threads& threads, int64_t size, const std::function<void(Crew&)>& lead);

  // Runs job(0) to job(size() - 1). A part mostly stays with one thread, and its data in one cache.
  void Share(const std::function<void(int64_t)>& job);

  int64_t size() const { return size_; }

 private:
  enum class State { kIdle, kOffered, kTaken, kDismissed };
  struct alignas(kCacheLineBytes) Part {
    bool Take();

    std::atomic<State> state = State::kIdle;
    const std::function<void(int64_t)>* job = nullptr;
  };

  explicit Crew(int64_t size) : size_(size) {}
  void Help(int64_t number, int cores);

  const int64_t size_;
  std::array<Part, kMaxCrewSize> parts_;  // The first is the leader's own.
};

}  // namespace keras_scan::cpu

#endif  // CC_CPU_CREW_H_
