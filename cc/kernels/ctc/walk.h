// A part's walk along its rows, by a team (cc/core/team.h) whose entries are places in the labels.
//
// A row's labels are at places 1 to n, and blank i lies between labels i and i + 1. Labels 0 and
// n + 1 have no paths. All paths start at blank 0 before the first step, and can reach blank n
// after the last. So the way back is the way forth, with the labels on either side swapped.
//
// Beside what weights.h needs, a team gives:
//
//   Link(repeats)    prepares for the next
//   AddByClass(repeats, shares, scale, to)   to[a label's class] += its share times the scale

#ifndef CC_KERNELS_CTC_WALK_H_
#define CC_KERNELS_CTC_WALK_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "cc/kernels/ctc/softmax.h"
#include "cc/kernels/ctc/weights.h"

namespace keras_scan::ctc {

// Several labels may have one class. The last two arrays are the team's to fill.
struct Repeats {
  int64_t count;
  const int64_t* classes;
  int64_t *is_first, *next_alike;
};

template <Kind kKind, class T, template <class> class TeamOf>
class Walk {
  static constexpr bool kAligns = kKind == Kind::kAlign;
  // The logs of a long row grow too large for float32 to tell the best path from the next.
  using S = std::conditional_t<kAligns, double, T>;
  using Team = TeamOf<S>;
  using V = typename Team::V;
  using Weight = std::conditional_t<kAligns, Best<Team>, Total<Team>>;
  static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

  struct Frame {
    S *blanks, *labels, *emissions;
  };
  struct Arrivals {
    Weight blank, label;
  };
  // One place, in every lane.
  struct Place {
    KS_IN_KERNEL V Get(const S* line) const { return V(line[number]); }
    int64_t number;
  };

 public:
  KS_IN_KERNEL Walk(const CtcCall& call, const Plan& plan, const Arrays<T>& arrays, void* workspace,
                    int64_t part)
      : call_(call), plan_(plan), arrays_(arrays), workspace_(workspace), part_(part) {}

  KS_IN_KERNEL void Run() {
    for (int64_t number = part_; number < call_.rows.count; number += plan_.parts) {
      row_ = call_.rows[number];
      const double loss = Loss();
      if constexpr (kKind == Kind::kLoss) {
        if (team_.Leads()) arrays_.loss[number] = loss < 0 ? 0 : loss;
      } else if (!(loss < kHighest<double>)) {
        GiveUp(std::isnan(loss));
      } else if constexpr (kAligns) {
        TraceBack();
      } else {
        ShareBack();
      }
      team_.Sync();
    }
  }

 private:
  // Forwards

  // If it is finite, the frames are then those of the last block. The ops that need to know no more
  // than that are spared a log for each step.
  KS_IN_KERNEL double Loss() {
    double own = 0;
    team_.ForEachIndex(row_.length, [&](int64_t time) KS_INLINE_LAMBDA {
      const double sum = SoftmaxAt(time).sum;
      own += kKind == Kind::kLoss ? std::log(sum) : sum;
    });
    const double log_of_all_paths = team_.SumOfMembers(own);
    if (!CountLabels() || std::isnan(log_of_all_paths)) return kNaN;
    if (count_ > row_.length) return kHighest<double>;
    Prepare();

    double shifts = 0;
    for (int64_t block = 0;; ++block) {
      Replay(block);
      if (block == LastBlock()) break;
      shifts += Shift(FrameAt(plan_.block), Checkpoint(block + 1));
    }
    const Frame last = FrameAt(StepsOf(LastBlock()));
    const Weight total = Get(Place{count_}, last.blanks) + Get(Place{count_}, last.labels);
    return log_of_all_paths - (shifts * Weight::kLogOfBase + total.Log());
  }

  // Whether they are all valid.
  KS_IN_KERNEL bool CountLabels() {
    for (count_ = 0; count_ < call_.width && Label(count_) >= 0; ++count_) {
      if (Label(count_) >= call_.classes || Label(count_) == call_.blank) return false;
    }
    return true;
  }

  // Fills the tables, and empties the frames.
  KS_IN_KERNEL void Prepare() {
    team_ = {{count_ + 1}};
    stride_ = (count_ / Team::kLanes + 2) * Team::kLanes;
    team_.ForEachIndex(stride_, [&](int64_t i) KS_INLINE_LAMBDA {
      if (i < count_) Own<int64_t>(kClasses)[i] = Label(i);
      Own<S>(kDiffers)[i] = i > 0 && i < count_ && Label(i - 1) != Label(i);
    });
    for (int64_t i = 0; i < (StepsOf(0) + kSpareFrames) * kLinesOfFrame; ++i) Empty(Line(i));
    team_.Sync();
    if constexpr (kKind == Kind::kGradient) team_.Link(repeats());
  }

  // Frame i then has the paths after i of the block's steps.
  KS_IN_KERNEL void Replay(int64_t block) {
    team_.Sync();
    block == 0 ? StartAt(0, FrameAt(0)) : static_cast<void>(Shift(Checkpoint(block), FrameAt(0)));
    const int64_t first = block * plan_.block, steps = StepsOf(block);
    const int64_t* const classes = Own<int64_t>(kClasses);
    for (int64_t i = 0; i < steps; ++i) {
      const T* const logits = OfStep(arrays_.logits, first + i);
      S* const logs = FrameAt(i + 1).emissions + 1;
      team_.ForEachIndex(count_, [&](int64_t j) KS_INLINE_LAMBDA { logs[j] = logits[classes[j]]; });
    }
    team_.Sync();
    for (int64_t i = 0; i < steps; ++i) {  // Apart from the walk, these need not wait for it.
      const V greatest(SoftmaxAt(first + i).greatest);
      S* const line = FrameAt(i + 1).emissions + 1;
      team_.ForEach(
          [&](auto at) KS_INLINE_LAMBDA { Set(at, line, Weight::OfLog(at.Get(line) - greatest)); });
    }
    for (int64_t i = 0; i < steps; ++i) Advance(first + i, FrameAt(i), FrameAt(i + 1));
  }

  KS_IN_KERNEL void Advance(int64_t time, Frame before, Frame now) const {
    const Weight of_blank = BlankAt(time);
    team_.ForEach([&](auto at) KS_INLINE_LAMBDA {
      const Arrivals arrivals = Move(at, before.labels, before.blanks, before.labels + 1);
      Set(at, now.blanks, (arrivals.blank * of_blank).Normalized());
      Set(at, now.labels + 1, (arrivals.label * Get(at, now.emissions + 1)).Normalized());
    });
    team_.Sync();
  }

  // A path stays, or goes on from the label behind a blank to that, and from there to the label
  // ahead. If those two labels differ, it may skip the blank.
  template <class Places>
  KS_IN_KERNEL Arrivals Move(Places at, const S* behind, const S* blanks, const S* ahead) const {
    const Weight blank = Get(at, blanks), either = blank + Get(at, behind);
    return {either, Get(at, ahead) + either.IfElse(at.Get(Own<S>(kDiffers)) > V(0), blank)};
  }

  // Backwards

  // Takes from each step's gradient the share of the paths that are at each class.
  KS_IN_KERNEL void ShareBack() {
    Frame later = FrameAt(StepsOf(0) + 1), now = FrameAt(StepsOf(0) + 2);
    StartAt(count_, later);
    for (int64_t block = LastBlock(); block >= 0; --block) {
      if (block < LastBlock()) Replay(block);
      for (int64_t i = StepsOf(block); i > 0; --i) {
        Retreat(block * plan_.block + i - 1, FrameAt(i), later, now);
        const Frame spent = later;
        later = now, now = spent;
      }
      Shift(later, later);
    }
  }

  // `later` has the paths from the next step to the end, and `now` gets those from this one.
  KS_IN_KERNEL void Retreat(int64_t time, Frame up_to, Frame later, Frame now) const {
    const Weight of_blank = BlankAt(time);
    // Those two frames need no emissions, so the whole paths through this step go there.
    S *const through_blanks = now.emissions, *const through_labels = later.emissions;
    V exponents(kLowest<S>);
    team_.ForEach([&](auto at) KS_INLINE_LAMBDA {
      const Arrivals onwards = Move(at, later.labels + 1, later.blanks, later.labels);
      Set(at, now.blanks, (onwards.blank * of_blank).Normalized());
      Set(at, now.labels, (onwards.label * Get(at, up_to.emissions)).Normalized());
      const Weight blank = Get(at, up_to.blanks) * onwards.blank;
      const Weight label = Get(at, up_to.labels) * onwards.label;
      Set(at, through_blanks, blank), Set(at, through_labels, label);
      exponents = Larger(Larger(blank.exponent, label.exponent), exponents);
    });

    const V unit(team_.Max(exponents));
    V blanks(0), labels(0);
    team_.ForEach([&](auto at) KS_INLINE_LAMBDA {
      const V share = Get(at, through_labels).InUnitsOf(unit);
      at.Set(Own<S>(kShares), share);
      blanks = blanks + Get(at, through_blanks).InUnitsOf(unit), labels = labels + share;
    });
    // Each step has a total of its own, so that no rounding adds up along the row.
    const S of_blanks = team_.Sum(blanks), total = of_blanks + team_.Sum(labels);
    const S scale = -arrays_.d_loss[row_.number] / total;
    T* const gradient = OfStep(arrays_.d_logits, time);
    team_.AddByClass(repeats(), Own<S>(kShares) + 1, scale, gradient);
    if (team_.Leads()) gradient[call_.blank] += of_blanks * scale;
  }

  // Of tied paths, it keeps the one that is further on.
  KS_IN_KERNEL void TraceBack() {
    int64_t place = count_;
    bool is_label = false;
    for (int64_t block = LastBlock(); block >= 0; --block) {
      if (block < LastBlock()) Replay(block);
      for (int64_t i = StepsOf(block); i > 0 && team_.Leads(); --i) {
        const S *const blanks = FrameAt(i).blanks, *const labels = FrameAt(i).labels;
        if (!is_label) {
          is_label = labels[place] > blanks[place];
        } else {
          const int64_t behind = place - 1;
          const bool skips = Own<S>(kDiffers)[behind] > 0 && labels[behind] > blanks[behind];
          if ((skips ? labels : blanks)[behind] > labels[place]) place = behind, is_label = skips;
        }
        const int64_t step = row_.StepAt(block * plan_.block + i - 1);
        arrays_.path.Set(step, is_label ? Label(place - 1) : call_.blank);
      }
    }
  }

  KS_IN_KERNEL void GiveUp(bool is_nan) const {
    team_.ForEachIndex(row_.length * (kAligns ? 1 : call_.classes),
                       [&](int64_t i) KS_INLINE_LAMBDA {
                         if (kAligns) arrays_.path.Set(row_.begin + i, -1);
                         if (!kAligns) OfStep(arrays_.d_logits, 0)[i] = is_nan ? kNaN : 0;
                       });
  }

  // Frames

  KS_IN_KERNEL void Empty(S* line) const {
    const Weight none = Weight::OfLog(V(kLowest<S>));
    Team{{stride_}}.ForEach([&](auto at) KS_INLINE_LAMBDA { Set(at, line, none); });
  }

  // With one path, at that blank.
  KS_IN_KERNEL void StartAt(int64_t place, Frame frame) const {
    Empty(frame.blanks), Empty(frame.labels);
    team_.Sync();
    for (int part = 0; part < Weight::kParts && team_.Leads(); ++part) {
      frame.blanks[part * stride_ + place] = part;  // An exponent of 0, and a fraction of 1.
    }
    team_.Sync();
  }

  // Copies the paths with their greatest exponent taken out, and gives that. Exponents stay small
  // enough to be exact.
  KS_IN_KERNEL S Shift(Frame from, Frame to) const {
    V exponents(kLowest<S>);
    team_.ForEach([&](auto at) KS_INLINE_LAMBDA {
      exponents = Larger(Larger(at.Get(from.blanks), at.Get(from.labels)), exponents);
    });
    const S greatest = team_.Max(exponents), shift = greatest > kLowest<S> ? greatest : 0;
    team_.ForEach([&](auto at) KS_INLINE_LAMBDA {
      Weight blank = Get(at, from.blanks), label = Get(at, from.labels);
      blank.exponent = blank.exponent - V(shift), label.exponent = label.exponent - V(shift);
      Set(at, to.blanks, blank), Set(at, to.labels, label);
    });
    team_.Sync();
    return shift;
  }

  KS_IN_KERNEL S* Line(int64_t number) const {
    return Own<S>(kTableCount) + number * Weight::kParts * stride_;
  }
  KS_IN_KERNEL Frame FrameAt(int64_t number) const {
    const int64_t first = number * kLinesOfFrame;
    return {Line(first), Line(first + 1), Line(first + 2)};
  }

  // A row's first block needs none, so no two have the same number.
  KS_IN_KERNEL Frame Checkpoint(int64_t block) const {
    const int64_t number = row_.begin / plan_.block + block;
    S* const blanks = At<S>(workspace_, plan_.checkpoints + number * plan_.checkpoint_bytes);
    return {blanks, blanks + Weight::kParts * stride_, nullptr};
  }

  template <class Places>
  KS_IN_KERNEL Weight Get(Places at, const S* line) const {
    return Weight::Get(at, line, stride_);
  }
  template <class Places>
  KS_IN_KERNEL void Set(Places at, S* line, Weight weight) const {
    weight.Set(at, line, stride_);
  }

  // The row

  KS_IN_KERNEL int64_t LastBlock() const {
    return row_.length > 0 ? (row_.length - 1) / plan_.block : 0;
  }
  KS_IN_KERNEL int64_t StepsOf(int64_t block) const {
    const int64_t left = row_.length - block * plan_.block;
    return left < plan_.block ? left : plan_.block;
  }

  KS_IN_KERNEL int64_t Label(int64_t i) const {
    return call_.labels[row_.number * call_.width + i];
  }
  KS_IN_KERNEL Repeats repeats() const {
    return {count_, Own<int64_t>(kClasses), Own<int64_t>(kIsFirst), Own<int64_t>(kNextAlike)};
  }

  KS_IN_KERNEL Softmax<T> SoftmaxAt(int64_t time) const {
    return At<Softmax<T>>(workspace_, plan_.softmaxes)[row_.StepAt(time)];
  }
  KS_IN_KERNEL Weight BlankAt(int64_t time) const {
    const S logit = OfStep(arrays_.logits, time)[call_.blank];
    return Weight::OfLog(V(logit - SoftmaxAt(time).greatest));
  }

  template <class Element>
  KS_IN_KERNEL Element* OfStep(Element* array, int64_t time) const {
    return array + row_.StepAt(time) * call_.classes;
  }
  template <class Element>
  KS_IN_KERNEL Element* Own(Table table) const {
    return At<Element>(workspace_, part_ * plan_.part_bytes + table * plan_.places * 8);
  }

  const CtcCall& call_;
  const Plan& plan_;
  const Arrays<T>& arrays_;
  void* const workspace_;
  const int64_t part_;
  Row row_ = {};
  Team team_ = {};
  int64_t count_ = 0;   // Of the row's labels.
  int64_t stride_ = 0;  // Its places, with room for a vector that starts at any of them.
};

}  // namespace keras_scan::ctc

#endif  // CC_KERNELS_CTC_WALK_H_
