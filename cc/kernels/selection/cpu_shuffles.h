// Moves narrow slices a vector at a time, by a plan that is made once for a group of lines.
//
// A shuffle reads one vector, and writes as many of the next result words as come from it. To keep
// channels 1, 2, 4 and 7 of 8 with vectors of 4, the plan is (from 1: lanes 0 1 3), (from 7: lane
// 0).
//
// Included after simd_begin.h.

#ifndef CC_KERNELS_SELECTION_CPU_SHUFFLES_H_
#define CC_KERNELS_SELECTION_CPU_SHUFFLES_H_

#include "cc/core/prefetch.h"
#include "cc/cpu/lanes.h"
#include "cc/kernels/selection/cpu.h"

namespace keras_scan::cpu::HWY_NAMESPACE {

template <class Word>
class Shuffles {
  using Tag = hn::ScalableTag<Word>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

 public:
  // A slice is `words` words. There is no plan where copying each slice would be as fast.
  Shuffles(const selection::SelectionCall& call, const selection::ChannelMap& map, int64_t words)
      : line_read_(call.input_channels() * words), line_written_(call.result_channels() * words) {
    if (words >= 2 * kLanes || line_read_ == 0) return;
    lines_ = CeilDiv(kMinShuffledWords, std::min(line_read_, line_written_));
    const int64_t size = lines_ * line_written_;
    if (size > kTaskElements || call.view.outer < kMinUsesOfAPlan * lines_) return;
    std::vector<int64_t> sources;
    sources.reserve(size);
    for (int64_t line = 0; line < lines_; ++line) {
      for (int64_t channel = 0; channel < call.result_channels(); ++channel) {
        const int64_t first = map.first[channel];
        for (int64_t i = 0; i < words; ++i) {
          sources.push_back(first < 0 ? -1 : line * line_read_ + first * words + i);
        }
      }
    }
    for (int64_t to = 0; to < size; to += plan_.back().written) plan_.push_back(Next(sources, to));
    // A shuffle costs about as much as copying three of the smallest slices.
    if (words <= 2 && 3 * words * static_cast<int64_t>(plan_.size()) > size) plan_.clear();
  }

  // Moves whole groups of the lines [line, end). Returns the first line that is left.
  int64_t Move(const Word* input, Word* result, int64_t line, int64_t end) const {
    for (; !plan_.empty() && line + lines_ <= end; line += lines_) {
      const Word* from = input + line * line_read_;
      Word* to = result + line * line_written_;
      // Whole vectors reach into the next group, which must be there and be this thread's.
      line + 2 * lines_ <= end ? MoveGroup<true>(from, to) : MoveGroup<false>(from, to);
    }
    return line;
  }

  // Tasks of a multiple of this many lines leave none to copy.
  int64_t lines_in_a_group() const { return plan_.empty() ? 1 : lines_; }

 private:
  struct Shuffle {
    Word lanes[kLanes], keep[kLanes];  // A word with no source becomes zero.
    int64_t from, to;
    int32_t read, written;
  };

  static Shuffle Next(const std::vector<int64_t>& sources, int64_t to) {
    const int64_t most = std::min<int64_t>(kLanes, sources.size() - to);
    int64_t low = kHighest<int64_t>, high = -1;
    Shuffle shuffle{};
    for (; shuffle.written < most; ++shuffle.written) {
      const int64_t source = sources[to + shuffle.written];
      if (source < 0) continue;
      if (std::max(high, source) - std::min(low, source) >= kLanes) break;
      low = std::min(low, source), high = std::max(high, source);
    }
    shuffle.to = to;
    if (high >= 0) shuffle.from = low, shuffle.read = high - low + 1;
    for (int lane = 0; lane < shuffle.written; ++lane) {
      if (sources[to + lane] < 0) continue;
      shuffle.lanes[lane] = sources[to + lane] - low;
      shuffle.keep[lane] = static_cast<Word>(-1);
    }
    return shuffle;
  }

  template <bool kFull>
  KS_INLINE void MoveGroup(const Word* input, Word* result) const {
    const Tag tag;
    for (const Shuffle& shuffle : plan_) {
      const int64_t from = shuffle.from, to = shuffle.to;
      PrefetchAt(input, from, kPrefetchElements);
      PrefetchAt(result, to, kPrefetchElements);
      const auto words =
          kFull ? hn::LoadU(tag, input + from) : hn::LoadN(tag, input + from, shuffle.read);
      const auto table = hn::IndicesFromVec(tag, hn::LoadU(tag, shuffle.lanes));
      const auto moved = hn::And(hn::TableLookupLanes(words, table), hn::LoadU(tag, shuffle.keep));
      kFull ? hn::StoreU(moved, tag, result + to)
            : hn::StoreN(moved, tag, result + to, shuffle.written);
    }
  }

  const int64_t line_read_, line_written_;  // In words.
  int64_t lines_ = 1;                       // In a group.
  std::vector<Shuffle> plan_;
};

}  // namespace keras_scan::cpu::HWY_NAMESPACE

#endif  // CC_KERNELS_SELECTION_CPU_SHUFFLES_H_
