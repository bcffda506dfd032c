// Compiled once for each SIMD target.

#include "cc/kernels/selection/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/core/prefetch.h"
#include "cc/cpu/lane_memory.h"
#include "cc/kernels/scan/combiners.h"

namespace keras_scan::selection {

namespace {

using namespace cpu::HWY_NAMESPACE;

// Calls visit(slice, the first input slice of its line, its result channel).
template <class Visitor>
KS_INLINE void ForEachSlice(const SelectCall& call, int64_t begin, int64_t end, Visitor visit) {
  const int64_t inputs = call.input_channels(), results = call.result_channels();
  int64_t input_line = begin / results * inputs;
  for (int64_t slice = begin, channel = begin % results; slice < end; channel = 0) {
    const int64_t line_end = std::min(end, slice + results - channel);
    while (slice < line_end) visit(slice++, input_line, channel++);
    input_line += inputs;
  }
}

// Moves slices as `words` words each; a channel with no source becomes zero.
template <class Word>
class SliceMover {
 public:
  SliceMover(const SelectCall& call, const ChannelMap& map, int64_t words)
      : call_(call),
        sources_(map.first),
        words_(words),
        input_(static_cast<const Word*>(call.input)),
        result_(static_cast<Word*>(call.result)) {}

  void Move(int64_t begin, int64_t end) const {
    const int64_t widest = std::max(call_.input_channels(), call_.result_channels()) * words_;
    if (widest <= kLanes) begin = PermuteLines(begin, end, kLanes / widest);
    if (words_ == 1) {
      CopySlices(begin, end, std::integral_constant<int64_t, 1>());
    } else {
      CopySlices(begin, end, words_);
    }
  }

 private:
  using Tag = hn::ScalableTag<Word>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  template <class Count>
  KS_INLINE void CopySlices(int64_t begin, int64_t end, Count words) const {
    const auto copy = [=, *this](int64_t slice, int64_t line, int64_t channel) KS_INLINE_LAMBDA {
      Word* to = result_ + slice * words;
      if (sources_[channel] < 0) {
        std::memset(to, 0, words * sizeof(Word));
      } else {
        std::memcpy(to, input_ + (line + sources_[channel]) * words, words * sizeof(Word));
      }
    };
    ForEachSlice(call_, begin, end, copy);
  }

  // Moves `group` lines with each table lookup. Returns the first slice that is left to copy.
  int64_t PermuteLines(int64_t begin, int64_t end, int64_t group) const {
    const int64_t channels = call_.result_channels();
    const int64_t read = call_.input_channels() * words_, written = channels * words_;
    Word from[kLanes] = {}, keep[kLanes] = {};
    for (int64_t lane = 0; lane < group * written; ++lane) {
      const int64_t source = sources_[lane % written / words_];
      if (source < 0) continue;
      from[lane] = lane / written * read + source * words_ + lane % words_;
      keep[lane] = static_cast<Word>(-1);
    }
    const auto table = hn::IndicesFromVec(Tag(), hn::LoadU(Tag(), from));
    const auto mask = hn::LoadU(Tag(), keep);

    // Whole vectors are read and written, so stop while their spare lanes are still this range's.
    const int64_t spare_lines = CeilDiv(kLanes, std::max<int64_t>(std::min(read, written), 1));
    const int64_t last_line = read == 0 ? -1 : end / channels - spare_lines;
    const int64_t lines_ahead = cpu::kPrefetchElements / kLanes * group;
    const Word* input = input_;
    Word* result = result_;
    int64_t line = begin / channels;
    for (; line <= last_line; line += group) {
      PrefetchAt(input, (line + lines_ahead) * read);
      PrefetchAt(result, (line + lines_ahead) * written);
      const auto moved = hn::TableLookupLanes(hn::LoadU(Tag(), input + line * read), table);
      hn::StoreU(hn::And(moved, mask), Tag(), result + line * written);
    }
    return line * channels;
  }

  const SelectCall& call_;
  const int64_t* sources_;
  int64_t words_;
  const Word* input_;
  Word* result_;
};

template <class T>
void SumSlices(const SelectCall& call, const ChannelMap& map, int64_t begin, int64_t end) {
  using V = Lanes<Accumulator<Sum, T>>;
  const auto* dy = static_cast<const T*>(call.input);
  auto* dx = static_cast<T*>(call.result);
  const int64_t inner = call.view.inner;
  ForEachSlice(call, begin, end, [&](int64_t slice, int64_t line, int64_t channel) {
    for (int64_t i = 0; i < inner; i += V::kCount) {
      const int64_t count = std::min(V::kCount, inner - i);
      V total(0);
      for (int64_t k = map.first[channel]; k >= 0; k = map.next[k]) {
        total = total + LoadLanes<V, false>(dy + (line + k) * inner + i, count);
      }
      StoreLanes<false>(total, dx + slice * inner + i, count);
    }
  });
}

}  // namespace

template <cpu::Simd kTarget>
void SelectSlices(const SelectCall& call, const ChannelMap& map, int64_t begin, int64_t end) {
  if (map.sums) {
    return VisitFloatType(call.type,
                          [&](auto zero) { SumSlices<decltype(zero)>(call, map, begin, end); });
  }
  const int64_t bytes = call.view.inner * call.element_bytes;
  if (bytes % 8 == 0) return SliceMover<uint64_t>(call, map, bytes / 8).Move(begin, end);
  if (bytes % 4 == 0) return SliceMover<uint32_t>(call, map, bytes / 4).Move(begin, end);
  if (bytes % 2 == 0) return SliceMover<uint16_t>(call, map, bytes / 2).Move(begin, end);
  SliceMover<uint8_t>(call, map, bytes).Move(begin, end);
}

template void SelectSlices<cpu::Simd::KS_TARGET>(const SelectCall&, const ChannelMap&, int64_t,
                                                 int64_t);

}  // namespace keras_scan::selection

HWY_AFTER_NAMESPACE();
