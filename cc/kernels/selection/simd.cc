// Compiled once for each SIMD target.

#include "cc/kernels/selection/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/lane_memory.h"
#include "cc/kernels/scan/combiners.h"
#include "cc/kernels/selection/cpu_shuffles.h"

namespace keras_scan::selection {

namespace {

using namespace cpu::HWY_NAMESPACE;

// Calls visit(slice, the first input slice of its line, its result channel).
template <class Visitor>
KS_INLINE void ForEachSlice(const SelectionCall& call, int64_t begin, int64_t end, Visitor visit) {
  const int64_t inputs = call.input_channels(), results = call.result_channels();
  int64_t input_line = begin / results * inputs;
  for (int64_t slice = begin, channel = begin % results; slice < end; channel = 0) {
    const int64_t line_end = std::min(end, slice + results - channel);
    while (slice < line_end) visit(slice++, input_line, channel++);
    input_line += inputs;
  }
}

// Calls work(begin, end) for ranges of the result's slices. Any of over a line has whole groups.
template <class Work>
void ShareSlices(const SelectionCall& call, int64_t lines_in_a_group, const cpu::Threads& threads,
                 Work work) {
  const int64_t channels = call.result_channels(), slices = call.view.outer * channels;
  int64_t each = CeilDiv(cpu::kTaskElements, call.view.inner);
  if (each >= channels) each = RoundUp(each, lines_in_a_group * channels);
  cpu::ParallelFor(threads, CeilDiv(slices, each),
                   [&](int64_t task) { work(task * each, std::min(slices, (task + 1) * each)); });
}

// A channel with no source becomes zero. With kWords, a copy is no call.
template <class Word, int kWords = 0>
void CopySlices(const SelectionCall& call, const ChannelMap& map, int64_t begin, int64_t end) {
  const int64_t words = kWords > 0 ? kWords : call.view.inner * call.element_bytes / sizeof(Word);
  const auto* input = static_cast<const Word*>(call.input);
  auto* result = static_cast<Word*>(call.result);
  const int64_t* sources = map.first;
  ForEachSlice(call, begin, end,
               [=](int64_t slice, int64_t line, int64_t channel) KS_INLINE_LAMBDA {
                 const int64_t source = sources[channel];
                 Word* to = result + slice * words;
                 if (source < 0) {
                   std::memset(to, 0, words * sizeof(Word));
                 } else {
                   std::memcpy(to, input + (line + source) * words, words * sizeof(Word));
                 }
               });
}

template <class Word>
void MoveSlices(const SelectionCall& call, const ChannelMap& map, const cpu::Threads& threads) {
  const int64_t words = call.view.inner * call.element_bytes / sizeof(Word);
  const int64_t channels = call.result_channels();
  static constexpr decltype(&CopySlices<Word>) kCopies[] = {
      CopySlices<Word>, CopySlices<Word, 1>, CopySlices<Word, 2>, CopySlices<Word, 3>,
      CopySlices<Word, 4>};
  const Shuffles<Word> shuffles(call, map, words);
  ShareSlices(call, shuffles.lines_in_a_group(), threads, [&](int64_t begin, int64_t end) {
    if (begin % channels == 0) {
      begin = channels * shuffles.Move(static_cast<const Word*>(call.input),
                                       static_cast<Word*>(call.result), begin / channels,
                                       end / channels);
    }
    kCopies[words < 5 ? words : 0](call, map, begin, end);
  });
}

template <class T>
void SumSlices(const SelectionCall& call, const ChannelMap& map, int64_t begin, int64_t end) {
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
void Run(const SelectionCall& call, const ChannelMap& map, const cpu::Threads& threads) {
  if (map.sums) {
    return ShareSlices(call, 1, threads, [&](int64_t begin, int64_t end) {
      VisitFloatType(call.type,
                     [&](auto zero) { SumSlices<decltype(zero)>(call, map, begin, end); });
    });
  }
  const int64_t bytes = call.view.inner * call.element_bytes;
  if (bytes % 4 == 0) return MoveSlices<uint32_t>(call, map, threads);
  if (bytes % 2 == 0) return MoveSlices<uint16_t>(call, map, threads);
  MoveSlices<uint8_t>(call, map, threads);
}

template void Run<cpu::Simd::KS_TARGET>(const SelectionCall&, const ChannelMap&,
                                        const cpu::Threads&);

}  // namespace keras_scan::selection

HWY_AFTER_NAMESPACE();
