// Channel selection and its gradient. Consecutive threads write consecutive words of the result.

#include "cc/core/combiners.h"
#include "cc/cuda/launchers.cuh"
#include "cc/cuda/pack.cuh"

namespace keras_scan::cuda {
namespace {

constexpr int kWordsPerBlock = kThreads * kWordsPerThread;

// A word of a tensor [lines, channels, words].
struct Place {
  int64_t line, channel, word;
};

// The result's shape, and a way through it that divides only once a thread.
struct Grid {
  int64_t lines, channels, words;
  Place stride;  // kThreads words on.

  Grid(const SelectCall& call, int64_t words_per_slice)
      : lines(call.view.outer), channels(call.result_channels()), words(words_per_slice) {
    stride = PlaceOf(kThreads);
  }

  int64_t blocks() const { return CeilDiv(lines * channels * words, kWordsPerBlock); }

  KS_INLINE Place PlaceOf(int64_t index) const {
    const int64_t slice = words == 1 ? index : index / words, line = slice / channels;
    return {line, slice - line * channels, index - slice * words};
  }

  KS_INLINE Place Next(Place at) const {
    at = {at.line + stride.line, at.channel + stride.channel, at.word + stride.word};
    if (at.word >= words) at.word -= words, ++at.channel;
    if (at.channel >= channels) at.channel -= channels, ++at.line;
    return at;
  }
};

// result[i] = read(the place of i), for this thread's words.
template <class Word, class Read, class Write>
__device__ __forceinline__ void ForThreadWords(const Grid& grid, Read read, Write write) {
  const int64_t first = int64_t{blockIdx.x} * kWordsPerBlock + threadIdx.x;
  Place at = grid.PlaceOf(first);
  Word words[kWordsPerThread] = {};
  int count = 0;
  KS_UNROLL for (int i = 0; i < kWordsPerThread; ++i, at = grid.Next(at)) {
    if (at.line < grid.lines) words[i] = read(at), ++count;
  }
  KS_UNROLL for (int i = 0; i < kWordsPerThread; ++i) {
    if (i < count) write(first + i * kThreads, words[i]);
  }
}

template <class Word>
__global__ void __launch_bounds__(kThreads) Gather(const SelectCall call, const Grid grid) {
  const auto read = [&](Place at) {
    const int64_t channel = call.Channel(at.channel);
    if (channel < 0) return Word{};
    const int64_t slice = at.line * call.view.length + channel;
    return static_cast<const Word*>(call.input)[slice * grid.words + at.word];
  };
  const auto write = [&](int64_t i, Word word) { static_cast<Word*>(call.result)[i] = word; };
  ForThreadWords<Word>(grid, read, write);
}

// For each channel, the positions in `indices` that name it, from the last to the first. Entries
// are positions plus one, so that 0 ends a list.
struct Uses {
  using Entry = unsigned long long;  // What atomicMax takes.
  Entry *last, *from_end_to_first;   // By channel.
  Entry* previous;                   // By position.
};

__global__ void FindEnds(const SelectCall call, const Uses uses) {
  const int64_t k = ThreadIndex(), channel = k < call.indices.size ? call.Channel(k) : -1;
  if (channel < 0) return;
  atomicMax(uses.last + channel, Uses::Entry(k + 1));
  atomicMax(uses.from_end_to_first + channel, Uses::Entry(call.indices.size - k));
}

// Only a repeated index searches, back to its previous use.
__global__ void LinkRepeats(const SelectCall call, const Uses uses) {
  const int64_t k = ThreadIndex(), channel = k < call.indices.size ? call.Channel(k) : -1;
  if (channel < 0 || uses.from_end_to_first[channel] == Uses::Entry(call.indices.size - k)) return;
  int64_t earlier = k - 1;
  while (call.Channel(earlier) != channel) --earlier;
  uses.previous[k] = earlier + 1;
}

template <class T, int kLanes>
__global__ void __launch_bounds__(kThreads)
    SumUses(const SelectCall call, const Grid grid, const Uses uses) {
  using V = Pack<Widened<T>, kLanes>;
  using Total = Pack<Accumulator<Sum, T>, kLanes>;
  constexpr LaneMask kAll{(1u << kLanes) - 1};
  const auto read = [&](Place at) {
    Total total(0);
    for (Uses::Entry use = uses.last[at.channel]; use != 0; use = uses.previous[use - 1]) {
      const int64_t word = (at.line * call.indices.size + use - 1) * grid.words + at.word;
      total = total + LoadPack<Total>(static_cast<const T*>(call.input) + word * kLanes, kAll);
    }
    V rounded;
    KS_UNROLL for (int i = 0; i < kLanes; ++i) rounded.lane[i] = total.lane[i];
    return rounded;
  };
  const auto write = [&](int64_t i, V sum) {
    StorePack(sum, static_cast<T*>(call.result) + i * kLanes, kAll);
  };
  ForThreadWords<V>(grid, read, write);
}

void LaunchGather(const SelectCall& call, Stream& stream) {
  const int64_t bytes = call.view.inner * call.element_bytes;
  const uintptr_t low_bits =
      bytes | reinterpret_cast<uintptr_t>(call.input) | reinterpret_cast<uintptr_t>(call.result);
  const auto launch = [&](auto word) {
    if (low_bits % sizeof(word) != 0) return false;
    const Grid grid(call, bytes / sizeof(word));
    stream.Launch(Gather<decltype(word)>, grid.blocks(), call, grid);
    return true;
  };
  launch(uint4{}) || launch(uint64_t{}) || launch(uint32_t{}) || launch(uint16_t{}) ||
      launch(uint8_t{});
}

template <class T>
void LaunchGradient(const SelectCall& call, void* workspace, Stream& stream) {
  auto* entries = static_cast<Uses::Entry*>(workspace);
  const Uses uses{entries, entries + call.view.length, entries + 2 * call.view.length};
  stream.Clear(workspace, SelectionWorkspaceBytes(call));
  stream.ForEach(FindEnds, call.indices.size, call, uses);
  stream.ForEach(LinkRepeats, call.indices.size, call, uses);
  constexpr int kLanes = kPackBytes / sizeof(T);
  const bool packs = call.view.inner % kLanes == 0;
  const Grid grid(call, call.view.inner / (packs ? kLanes : 1));
  stream.Launch(packs ? SumUses<T, kLanes> : SumUses<T, 1>, grid.blocks(), call, grid, uses);
}

}  // namespace

size_t SelectionWorkspaceBytes(const SelectCall& call) {
  return call.gradient ? (2 * call.view.length + call.indices.size) * sizeof(Uses::Entry) : 0;
}

void LaunchSelection(const SelectCall& call, void* workspace, Stream& stream) {
  if (!call.gradient) return LaunchGather(call, stream);
  VisitType(call.type, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (!std::is_integral_v<T>) LaunchGradient<T>(call, workspace, stream);
  });
}

}  // namespace keras_scan::cuda
