#include "cc/cpu/device_scheduler.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <optional>
#include <utility>

#include "cc/cpu/task_segments.h"
#include "cc/cpu/tuning.h"

namespace keras_scan::cpu {
namespace {

// What a task leaves for the next one along the length. Its carry follows it in memory.
struct alignas(kMaxVectorBytes) Link {
  std::atomic<int64_t> ready{0};

  void* carry() { return this + 1; }
  void Publish() { ready.store(1, std::memory_order_release); }
  const void* AwaitCarry() {
    WaitFor(ready, 1);
    return carry();
  }
};

}  // namespace

class Scheduler::Task {
 public:
  Task(const Scheduler& plan, const Kernel& kernel, const Route& route, char* links, int64_t index,
       int threads)
      : plan_(plan),
        kernel_(kernel),
        route_(route),
        links_(links),
        index_(index),
        threads_(threads) {
    const int64_t block = index / plan.channel_blocks_;
    low_ = (route.reverse ? plan.step_blocks_ - 1 - block : block) * plan.task_steps_;
    high_ = std::min(low_ + plan.task_steps_, route.view.steps());
    channel_ = index % plan.channel_blocks_ * plan.task_width_;
    width_ = std::min(plan.task_width_, route.view.inner - channel_);
  }

  void Run() const {
    Piece whole[kPiecesPerBatch];
    int count = 0;
    std::optional<Piece> entering, leaving;
    const Task task = *this;  // Local copies stay in registers while `whole` is written.
    const Route route = route_;
    ForEachSegment(route.view, route.borders, low_, high_, [&](Segment segment) KS_INLINE_LAMBDA {
      const int64_t line_start = segment.line * route.view.length;
      const int64_t begin = line_start + segment.begin, end = line_start + segment.end;
      const int64_t state = task.StateOffset(segment, route);
      const int64_t origin = route.borders.source == Borders::kRowSplits ? begin : line_start;
      if (begin >= task.low_ && end <= task.high_) {  // The usual case, kept cheap for tiny rows.
        const bool skips = route.skips_first;
        const int64_t first = route.reverse ? end - 1 - skips : begin + skips;
        const int64_t offset = first * route.view.inner + task.channel_;
        whole[count++] = {offset, first - origin, end - begin - skips, state, true, true, skips};
      } else if (const Piece piece = Clip(begin, end, origin, state); piece.opens && piece.closes) {
        whole[count++] = piece;
      } else {
        (piece.opens ? leaving : entering) = piece;
      }
      if (count == kPiecesPerBatch) WalkInOrder(whole, std::exchange(count, 0));
    });
    if (leaving) {
      Walk({&*leaving, 1, width_, nullptr, own_link()->carry()});
      own_link()->Publish();
    }
    if (count > 0) WalkInOrder(whole, count);
    if (entering) Continue(*entering);
  }

 private:
  KS_INLINE int64_t StateOffset(Segment segment, const Route& route) const {
    if (route.state_end == Route::kNoState) return -1;
    const int64_t end = route.state_is_at_low_end() ? segment.begin : segment.end - 1;
    if (!route.HasStateAt(end, route.borders.LiveLength(route.view))) return -1;
    return (segment.line * route.borders.rows() + segment.row) * route.view.inner + channel_;
  }

  // This task's part of the segment of steps [begin, end), whose positions count from `origin`.
  Piece Clip(int64_t begin, int64_t end, int64_t origin, int64_t state_offset) const {
    const bool reverse = route_.reverse;
    const bool fills = route_.skips_first && (reverse ? end <= high_ : begin >= low_);
    if (route_.skips_first) reverse ? --end : ++begin;
    const bool opens = reverse ? end <= high_ : begin >= low_;
    const bool closes = reverse ? begin >= low_ : end <= high_;
    begin = std::max(begin, low_);
    end = std::min(end, high_);
    const int64_t first = reverse ? end - 1 : begin;
    return {first * route_.view.inner + channel_,
            first - origin,
            end - begin,
            state_offset,
            opens,
            closes,
            fills};
  }

  // Scans a piece whose segment started in an earlier task.
  void Continue(const Piece& piece) const {
    Link* previous = link(index_ - plan_.channel_blocks_);
    if (piece.closes) return Walk({&piece, 1, width_, previous->AwaitCarry()});
    // With the total published first, the next task need not wait for this one's scan.
    Walk({&piece, 1, width_, nullptr, own_link()->carry(), /*only_total=*/true});
    if (!kernel_.prepend_carry(previous->AwaitCarry(), own_link()->carry(), width_)) {
      Walk({&piece, 1, width_, previous->carry(), own_link()->carry()});
      return own_link()->Publish();
    }
    own_link()->Publish();
    // Memory would now stand idle, so it fetches the task that this thread is likely to take next.
    Batch scan{&piece, 1, width_, previous->carry()};
    scan.steps_ahead = threads_ / plan_.channel_blocks_ * plan_.task_steps_;
    Walk(scan);
  }

  // Segments go the way that steps do, so that what is prefetched comes next.
  void WalkInOrder(Piece* pieces, int count) const {
    if (route_.reverse) std::reverse(pieces, pieces + count);
    Walk({pieces, count, width_});
  }

  void Walk(const Batch& batch) const { kernel_.walk(kernel_.pass, route_, batch); }
  Link* link(int64_t i) const { return reinterpret_cast<Link*>(links_ + i * plan_.link_bytes_); }
  Link* own_link() const { return link(index_); }

  const Scheduler& plan_;
  const Kernel& kernel_;
  const Route& route_;
  char* links_;
  int64_t index_;
  int threads_;
  int64_t low_, high_;  // Steps.
  int64_t channel_, width_;
};

Scheduler::Scheduler(const Job& job) {
  const View& view = job.view;
  // Blocks of equal width, each starting on a vector of the narrowest elements.
  const int64_t even_width = CeilDiv(view.inner, CeilDiv(view.inner, kMaxTaskWidth));
  task_width_ = std::min(view.inner, RoundUp(even_width, kMaxVectorBytes / 2));
  channel_blocks_ = CeilDiv(view.inner, task_width_);

  task_steps_ = std::max(kMinTaskSteps, RoundUp(kTaskElements / task_width_, kMaxVectorBytes / 2));
  const bool may_be_a_cdf = job.carry_may_dip && view.length <= kLongestCdf;
  const bool keeps_lines_whole =
      view.length <= task_steps_ || may_be_a_cdf || view.outer * channel_blocks_ >= kEnoughLines;
  if (keeps_lines_whole) task_steps_ = RoundUp(task_steps_, view.length);
  step_blocks_ = CeilDiv(view.steps(), task_steps_);

  if (!keeps_lines_whole) {
    const int64_t vector_bytes = job.widths.summary_parts * kMaxVectorBytes;
    link_bytes_ = sizeof(Link) + RoundUp(task_width_ * job.widths.summary_bytes, vector_bytes);
  }
}

size_t Scheduler::workspace_bytes() const {
  return link_bytes_ == 0 ? 0 : tasks() * link_bytes_ + alignof(Link);
}

void Scheduler::Run(const Kernel& kernel, const Route& route, void* workspace,
                    const Threads& threads) const {
  char* links =
      reinterpret_cast<char*>(RoundUp(reinterpret_cast<uintptr_t>(workspace), alignof(Link)));
  for (int64_t i = 0; link_bytes_ > 0 && i < tasks(); ++i) new (links + i * link_bytes_) Link;
  ParallelFor(threads, tasks(),
              [&](int64_t i) { Task(*this, kernel, route, links, i, threads.count).Run(); });
}

size_t WorkspaceBytesFor(const Job& job) {
  return job.view.size() == 0 ? 0 : job.scratch_bytes() + Scheduler(job).workspace_bytes();
}

}  // namespace keras_scan::cpu
