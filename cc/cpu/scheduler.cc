#include "cc/cpu/scheduler.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <optional>

#include "cc/cpu/segment_walk.h"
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
  Task(const Scheduler& plan, const Kernel& kernel, const Route& route, char* links, int64_t index)
      : plan_(plan), kernel_(kernel), route_(route), links_(links), index_(index) {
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
      const Piece piece = task.PieceOf(segment, route);
      if (piece.opens && piece.closes) {
        whole[count++] = piece;
        if (count < kPiecesPerBatch) return;
        WalkInOrder(whole, count);
        count = 0;
      } else {
        (piece.opens ? leaving : entering) = piece;
      }
    });
    if (leaving) {
      Walk({&*leaving, 1, width_, nullptr, own_link()->carry()});
      own_link()->Publish();
    }
    if (count > 0) WalkInOrder(whole, count);
    if (entering) Continue(*entering);
  }

 private:
  KS_INLINE Piece PieceOf(Segment segment, const Route& route) const {
    const int64_t line_start = segment.line * route.view.length;
    int64_t begin = line_start + segment.begin, end = line_start + segment.end;
    Piece piece;
    piece.fills = route.skips_first && (route.reverse ? end <= high_ : begin >= low_);
    if (route.skips_first) route.reverse ? --end : ++begin;
    piece.opens = route.reverse ? end <= high_ : begin >= low_;
    piece.closes = route.reverse ? begin >= low_ : end <= high_;
    begin = std::max(begin, low_);
    end = std::min(end, high_);
    piece.steps = end - begin;
    piece.offset = (route.reverse ? end - 1 : begin) * route.view.inner + channel_;
    piece.state_offset = -1;
    if (route.state_end != Route::kNoState &&
        route.HasStateAt(route.state_is_at_low_end() ? segment.begin : segment.end - 1,
                         route.borders.LiveLength(route.view))) {
      const int64_t row = segment.line * route.borders.rows() + segment.row;
      piece.state_offset = row * route.view.inner + channel_;
    }
    return piece;
  }

  // Scans a piece whose segment started in an earlier task.
  void Continue(const Piece& piece) const {
    Link* previous = link(index_ - plan_.channel_blocks_);
    if (!piece.closes) {
      // Totalling the piece first lets the next task start its own scan without waiting for this
      // one.
      Walk({&piece, 1, width_, nullptr, own_link()->carry(), /*only_total=*/true});
      kernel_.prepend_carry(previous->AwaitCarry(), own_link()->carry(), width_);
      own_link()->Publish();
    }
    Walk({&piece, 1, width_, previous->AwaitCarry()});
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
  int64_t low_, high_;  // Steps.
  int64_t channel_, width_;
};

Scheduler::Scheduler(const ScanCall& call) {
  const View& view = call.view;
  // Blocks of equal width, each starting on a vector of the narrowest elements.
  const int64_t even_width = CeilDiv(view.inner, CeilDiv(view.inner, kMaxTaskWidth));
  task_width_ = std::min(view.inner, RoundUp(even_width, kMaxVectorBytes / 2));
  channel_blocks_ = CeilDiv(view.inner, task_width_);

  task_steps_ = std::max(kMinTaskSteps, RoundUp(kTaskElements / task_width_, kMaxVectorBytes / 2));
  const bool keeps_lines_whole =
      view.length <= task_steps_ || view.outer * channel_blocks_ >= kEnoughLines;
  if (keeps_lines_whole) task_steps_ = RoundUp(task_steps_, view.length);
  step_blocks_ = CeilDiv(view.steps(), task_steps_);

  if (!keeps_lines_whole) {
    const int64_t vector_bytes = call.summary_fields() * kMaxVectorBytes;
    link_bytes_ = sizeof(Link) + RoundUp(task_width_ * call.summary_bytes(), vector_bytes);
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
  ParallelFor(threads, tasks(), [&](int64_t i) { Task(*this, kernel, route, links, i).Run(); });
}

}  // namespace keras_scan::cpu
