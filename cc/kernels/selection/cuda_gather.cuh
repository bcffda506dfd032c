// Fills each channel of a result from one of the input's. Consecutive threads write consecutive
// words, as wide as the addresses allow.

#ifndef CC_KERNELS_SELECTION_CUDA_GATHER_CUH_
#define CC_KERNELS_SELECTION_CUDA_GATHER_CUH_

#include <array>
#include <cstdint>

#include "cc/cuda/stream.cuh"
#include "cc/kernels/selection/call.h"

namespace keras_scan::selection {

using cuda::kThreads, cuda::kWordsPerThread, cuda::Stream, cuda::ThreadIndex;

enum Axis { kLine, kChannel, kWord };

// A word of a tensor [lines, channels, words], or the shape of one.
struct Place {
  int64_t along[3];

  KS_INLINE int64_t size() const { return along[kLine] * along[kChannel] * along[kWord]; }

  KS_INLINE Place PlaceOf(int64_t index) const {
    const int64_t slice = index / along[kWord], line = slice / along[kChannel];
    return {line, slice - line * along[kChannel], index - slice * along[kWord]};
  }
};

// The result, cut along one axis into equal parts. A thread has the same place in each, so it
// divides once. Unless that axis is the channels, it also looks up only one index.
struct Grid {
  Place shape, part;
  Axis axis = kLine;

  Grid(const SelectionCall& call, int64_t words)
      : shape{call.view.outer, call.result_channels(), words}, part(shape) {
    for (const Axis inner : {kWord, kChannel}) {
      const int64_t size = shape.along[axis];
      if (size < 4 * kWordsPerThread && shape.along[inner] > size) axis = inner;
    }
    part.along[axis] = CeilDiv(shape.along[axis], kWordsPerThread);
  }

  // The place's index in a tensor like this one, but of `channels` channels.
  KS_INLINE int64_t Index(Place at, int64_t channel, int64_t channels) const {
    return (at.along[kLine] * channels + channel) * shape.along[kWord] + at.along[kWord];
  }
};

// Each word of the result is that of the input's channel source.Of(channel), or 0 if that is
// negative.
template <class Word, Axis kAxis, class Source>
__global__ void __launch_bounds__(kThreads)
    Gather(const SelectionCall call, const Grid grid, const Source source) {
  if (ThreadIndex() >= grid.part.size()) return;
  const Place first = grid.part.PlaceOf(ThreadIndex());
  const auto place = [&](int i) {
    Place at = first;
    at.along[kAxis] += i * grid.part.along[kAxis];
    return at;
  };
  const auto exists = [&](int i) {
    return i == 0 || place(i).along[kAxis] < grid.shape.along[kAxis];
  };

  int64_t channels[kWordsPerThread];
  KS_UNROLL for (int i = 0; i < kWordsPerThread; ++i) {
    channels[i] = source.Of(call, place(exists(i) ? i : 0).along[kChannel]);
  }
  Word words[kWordsPerThread] = {};
  KS_UNROLL for (int i = 0; i < kWordsPerThread; ++i) {
    if (!exists(i) || channels[i] < 0) continue;
    const int64_t index = grid.Index(place(i), channels[i], call.input_channels());
    words[i] = static_cast<const Word*>(call.input)[index];
  }
  KS_UNROLL for (int i = 0; i < kWordsPerThread; ++i) {
    const Place at = place(i);
    const int64_t index = grid.Index(at, at.along[kChannel], grid.shape.along[kChannel]);
    if (exists(i)) static_cast<Word*>(call.result)[index] = words[i];
  }
}

template <class Source>
void LaunchGather(const SelectionCall& call, Source source, Stream& stream) {
  const int64_t bytes = call.view.inner * call.element_bytes;
  const uintptr_t low_bits =
      bytes | reinterpret_cast<uintptr_t>(call.input) | reinterpret_cast<uintptr_t>(call.result);
  const auto launch = [&](auto word) {
    using Word = decltype(word);
    if (low_bits % sizeof(Word) != 0) return false;
    const Grid grid(call, bytes / sizeof(Word));
    const std::array kernels = {Gather<Word, kLine, Source>, Gather<Word, kChannel, Source>,
                                Gather<Word, kWord, Source>};
    stream.ForEach(kernels[grid.axis], grid.part.size(), call, grid, source);
    return true;
  };
  launch(uint4{}) || launch(uint64_t{}) || launch(uint32_t{}) || launch(uint16_t{}) ||
      launch(uint8_t{});
}

}  // namespace keras_scan::selection

#endif  // CC_KERNELS_SELECTION_CUDA_GATHER_CUH_
