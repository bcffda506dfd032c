#include "cc/cpu/crew.h"

namespace keras_scan::cpu {
namespace {

// In all crews, such as those of a bidirectional layer's halves. Spinning pays only on a free core.
std::atomic<int64_t> members = 0;

}  // namespace

void Crew::Gather(const Threads& threads, int64_t size, const std::function<void(Crew&)>& lead) {
  Crew crew(size);
  if (size == 1) return lead(crew);
  members += size;
  ParallelFor(threads, size, [&](int64_t number) {
    if (number > 0) return crew.Help(number, threads.count);
    lead(crew);
    for (Part& part : crew.parts_) part.state = State::kDismissed;
  });
  members -= size;
}

void Crew::Share(const std::function<void(int64_t)>& job) {
  for (int64_t i = 1; i < size_; ++i) {
    parts_[i].job = &job;
    parts_[i].state.store(State::kOffered, std::memory_order_release);
  }
  job(0);
  for (int64_t i = 1; i < size_; ++i) {
    if (parts_[i].Take()) {
      job(i);
    } else {
      WaitUntil([&] { return parts_[i].state == State::kIdle; });
    }
  }
}

void Crew::Help(int64_t number, int cores) {
  Part& part = parts_[number];
  while (members <= cores) {
    WaitUntil([&] { return part.state == State::kOffered || part.state == State::kDismissed; });
    if (part.state == State::kDismissed) return;
    if (!part.Take()) continue;
    (*part.job)(number);
    part.state.store(State::kIdle, std::memory_order_release);
  }
}

bool Crew::Part::Take() {
  State offered = State::kOffered;
  return state.compare_exchange_strong(offered, State::kTaken);
}

}  // namespace keras_scan::cpu
