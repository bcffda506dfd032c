#include "cc/cpu/device_scheduler.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>

#include "cc/cpu/memory.h"
#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {
namespace {

// Two fields of complex128.
constexpr int64_t kMaxAggregateBytes = 2 * sizeof(Complex<double>);

thread_local HeadFlags thread_heads;

// What a task leaves for the next one along the length. Its carry follows it in memory.
struct alignas(kMaxVectorBytes) TaskState {
  std::atomic<int64_t> ready{0};

  void* carry() { return this + 1; }
  void Publish() { ready.store(1, std::memory_order_release); }
  void* AwaitCarry() {
    WaitFor(ready, 1);
    return carry();
  }
};

}  // namespace

class Scheduler::Task {
 public:
  Task(const Scheduler& plan, const Kernel& kernel, const Route& route, char* states, int64_t index,
       int threads)
      : plan_(plan),
        kernel_(kernel),
        route_(route),
        states_(states),
        index_(index),
        threads_(threads) {
    const int64_t block = index / plan.channel_blocks_;
    low_ = (route.reverse ? plan.step_blocks_ - 1 - block : block) * plan.task_steps_;
    high_ = std::min(low_ + plan.task_steps_, route.view.steps());
    channel_ = index % plan.channel_blocks_ * plan.task_width_;
    width_ = std::min(plan.task_width_, route.view.inner - channel_);
  }

  void Run() const {
    HeadFlags& heads = thread_heads;
    plan_.state_bytes_ == 0 ? WalkWholeLines(heads) : WalkBetweenTasks(heads);
  }

 private:
  void WalkWholeLines(HeadFlags& heads) const {
    alignas(kMaxVectorBytes) char carry[kMaxTaskWidth * kMaxAggregateBytes];
    std::memset(carry, 0, plan_.carry_bytes_);
    for (int64_t done = 0; done < high_ - low_; done += heads.steps()) {
      const int64_t steps = std::min(high_ - low_ - done, HeadFlags::kMaxSteps);
      const int64_t low = route_.reverse ? high_ - done - steps : low_ + done;
      heads.Draw(route_, low, low + steps, kernel_.holds_positions);
      Walk(PieceOf(heads, 0, steps, carry));
    }
  }

  // What the next task waits for is done first, and what waits for the task before is done last.
  void WalkBetweenTasks(HeadFlags& heads) const {
    heads.Draw(route_, low_, high_, kernel_.holds_positions);
    const int64_t restart = heads.NextRestart(0, heads.steps());
    if (restart == heads.steps())
      return PassThrough(PieceOf(heads, 0, restart, own_state()->carry()));
    Walk(PieceOf(heads, restart, heads.steps(), own_state()->carry()));
    own_state()->Publish();
    if (restart > 0) Walk(PieceOf(heads, 0, restart, previous_state()->AwaitCarry()));
  }

  // For a task that lies inside one segment. With its total published first, the next task need not
  // wait for its scan.
  void PassThrough(Piece piece) const {
    const double largest_term = kernel_.total(kernel_.pass, route_, piece);
    void* earlier = previous_state()->AwaitCarry();
    if (!kernel_.prepend_carry(earlier, piece.carry, width_, largest_term)) {
      std::memcpy(piece.carry, earlier, plan_.carry_bytes_);
      Walk(piece);
      return own_state()->Publish();
    }
    own_state()->Publish();
    piece.carry = earlier;
    // Memory would now stand idle, so it fetches the task that this thread is likely to take next.
    piece.steps_ahead = threads_ / plan_.channel_blocks_ * plan_.task_steps_;
    Walk(piece);
  }

  Piece PieceOf(const HeadFlags& heads, int64_t begin, int64_t end, void* carry) const {
    return {heads, begin, end, channel_, width_, plan_.tile_steps_, carry};
  }

  void Walk(const Piece& piece) const { kernel_.walk(kernel_.pass, route_, piece); }
  TaskState* state(int64_t i) const {
    return reinterpret_cast<TaskState*>(states_ + i * plan_.state_bytes_);
  }
  TaskState* own_state() const { return state(index_); }
  TaskState* previous_state() const { return state(index_ - plan_.channel_blocks_); }

  const Scheduler& plan_;
  const Kernel& kernel_;
  const Route& route_;
  char* states_;
  int64_t index_;
  int threads_;
  int64_t low_, high_;  // Steps.
  int64_t channel_, width_;
};

Scheduler::Scheduler(const Job& job, int threads) {
  const View& view = job.view;
  const auto cut_channels = [&](int64_t blocks) {
    // Of equal width, each starting on a vector of the narrowest elements.
    task_width_ = std::min(view.inner, RoundUp(CeilDiv(view.inner, blocks), kMinTaskWidth));
    channel_blocks_ = CeilDiv(view.inner, task_width_);
  };
  cut_channels(CeilDiv(view.inner, kMaxTaskWidth));
  task_steps_ = std::max(kMinTaskSteps, RoundUp(kTaskElements / task_width_, kMaxVectorBytes / 2));

  const bool may_be_a_cdf = job.carry_may_dip && view.length <= kLongestCdf;
  const int64_t strips = std::max<int64_t>(view.inner / kMinTaskWidth, 1);
  const bool is_short = view.length <= task_steps_;
  const bool keeps_lines_whole = is_short || may_be_a_cdf || view.outer * strips >= kEnoughLines;
  if (keeps_lines_whole) task_steps_ = RoundUp(task_steps_, view.length);
  step_blocks_ = CeilDiv(view.steps(), task_steps_);
  if (keeps_lines_whole && !is_short) {
    // Wide steps are walked in order, so how their channels are shared out changes no bit.
    cut_channels(std::clamp<int64_t>(CeilDiv(threads, step_blocks_), channel_blocks_, strips));
  }

  const bool gates_repeat = job.broadcast.repeats() > 1;
  tile_steps_ = job.widths.element_bytes == 2 || gates_repeat
                    ? std::clamp(kLongTileElements / task_width_, kMinLongTileSteps, kMarkedVectors)
                    : std::clamp<int64_t>(kTileElements / task_width_, 1, kMarkedVectors);
  // Each column of a tile starts at its first step again, which must still be in the window.
  if (gates_repeat) tile_steps_ = std::min(tile_steps_, 1 + kWindowMargin / view.inner);

  carry_bytes_ = RoundUp(task_width_ * job.widths.aggregate_bytes,
                         job.widths.aggregate_parts * kMaxVectorBytes);
  if (!keeps_lines_whole) state_bytes_ = sizeof(TaskState) + carry_bytes_;
}

size_t Scheduler::workspace_bytes() const {
  return state_bytes_ == 0 ? 0 : tasks() * state_bytes_ + alignof(TaskState);
}

void Scheduler::Run(const Kernel& kernel, const Route& route, void* workspace,
                    const Threads& threads) const {
  char* states = Aligned(workspace, alignof(TaskState));
  for (int64_t i = 0; state_bytes_ > 0 && i < tasks(); ++i) {
    new (states + i * state_bytes_) TaskState;
  }
  ParallelFor(threads, tasks(),
              [&](int64_t i) { Task(*this, kernel, route, states, i, threads.count).Run(); });
}

size_t WorkspaceBytesFor(const Job& job) {
  return job.view.size() == 0 ? 0 : job.scratch_bytes() + Scheduler(job, 1).workspace_bytes();
}

}  // namespace keras_scan::cpu
