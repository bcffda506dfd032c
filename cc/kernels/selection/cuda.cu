// Channel selection and its gradient.
//
// The gradient is a selection the other way, of each channel's one use. Only the device knows
// whether an index repeats. If one does, further kernels sort the uses by channel, and sum those of
// each channel in that order, so that every run gives the same bits. Otherwise they return at once.

#include <algorithm>
#include <cstdint>

#include "cc/cuda/device_sort.cuh"
#include "cc/cuda/lane_number.cuh"
#include "cc/kernels/families.h"
#include "cc/kernels/scan/combiners.h"
#include "cc/kernels/selection/cuda_gather.cuh"

namespace keras_scan::selection {
namespace {

using cuda::Convert, cuda::kRepeatBlocks, cuda::Phases;

struct Indices {
  __device__ int64_t Of(const SelectionCall& call, int64_t k) const { return call.Channel(k); }
};

// Sorted uses that are summed ahead, if all are of one channel, to shorten a long list.
constexpr int kChunk = 64;

// The gradient's workspace. A *use* is a position in `indices`.
struct Uses {
  using Entry = unsigned long long;  // What atomicMax takes.
  struct Header {
    Phases::Counters counters;
    Entry has_repeats;
  };
  struct Range {
    int64_t begin, end;
  };

  Header* header;
  Entry* last;       // By channel: its last use plus one, or 0.
  Range* ranges;     // By channel, if it is used: its keys.
  uint64_t* keys;    // With room to sort them.
  void* chunk_sums;  // [lines, chunks, inner]

  static size_t ClearedBytes(const SelectionCall& call) {
    return sizeof(Header) + call.view.length * sizeof(Entry);
  }
  static size_t Bytes(const SelectionCall& call) {
    return ClearedBytes(call) + call.view.length * sizeof(Range) +
           2 * call.indices.size * sizeof(uint64_t) + ChunkSums(call) * sizeof(double);
  }
  KS_INLINE static int64_t ChunkSums(const SelectionCall& call) {
    return call.view.outer * (call.indices.size / kChunk) * call.view.inner;
  }

  Uses(const SelectionCall& call, void* workspace)
      : header(static_cast<Header*>(workspace)),
        last(reinterpret_cast<Entry*>(header + 1)),
        ranges(reinterpret_cast<Range*>(last + call.view.length)),
        keys(reinterpret_cast<uint64_t*>(ranges + call.view.length)),
        chunk_sums(keys + 2 * call.indices.size) {}

  __device__ int64_t Of(const SelectionCall&, int64_t channel) const { return last[channel] - 1; }
};

// A key orders uses by channel, then by position. Indices out of range have channel -1.
__device__ uint64_t FirstKey(const SelectionCall& call, int64_t channel) {
  return static_cast<uint64_t>(channel + 1) * call.indices.size;
}
__device__ int64_t ChannelOf(const SelectionCall& call, uint64_t key) {
  return key / call.indices.size - 1;
}

__global__ void FindUses(const SelectionCall call, const Uses uses) {
  const int64_t k = ThreadIndex(), channel = k < call.indices.size ? call.Channel(k) : -1;
  if (channel >= 0 && atomicMax(uses.last + channel, Uses::Entry(k + 1)) != 0) {
    atomicMax(&uses.header->has_repeats, 1ull);
  }
}

__global__ void __launch_bounds__(kThreads) SortUses(const SelectionCall call, const Uses uses) {
  if (uses.header->has_repeats == 0) return;
  __shared__ uint64_t ticket;
  Phases phases(uses.header->counters, ticket);
  const int64_t count = call.indices.size;
  cuda::Sort(phases, uses.keys, count,
             [&](int64_t k) { return FirstKey(call, call.Channel(k)) + k; });
  phases.Run(count, [&](int64_t i) {
    const int64_t channel = ChannelOf(call, uses.keys[i]);
    if (channel < 0) return;
    if (i == 0 || uses.keys[i - 1] < FirstKey(call, channel)) uses.ranges[channel].begin = i;
    if (i + 1 == count || uses.keys[i + 1] >= FirstKey(call, channel + 1)) {
      uses.ranges[channel].end = i + 1;
    }
  });
}

// The sum of term(i) over a range, with several loads under way at a time.
template <class Total, class Term>
__device__ __forceinline__ Total SumOver(Uses::Range range, Term term) {
  Total total = 0;
  KS_UNROLL_BY(kWordsPerThread) for (int64_t i = range.begin; i < range.end; ++i) total += term(i);
  return total;
}

// The sum of dy over some sorted uses of a channel, at one line and inner position.
template <class T>
__device__ __forceinline__ Accumulator<Sum, T> SumOfUses(const SelectionCall& call,
                                                         const Uses& uses, Place at,
                                                         Uses::Range range) {
  const T* dy = static_cast<const T*>(call.input) +
                at.along[kLine] * call.indices.size * call.view.inner + at.along[kWord];
  const uint64_t first_key = FirstKey(call, at.along[kChannel]);
  return SumOver<Accumulator<Sum, T>>(range, [&](int64_t i) {
    return Convert<Widened<T>>(dy[(uses.keys[i] - first_key) * call.view.inner]);
  });
}

// If an index repeats, has the grid call visit(index, place) for a tensor [lines, channels, inner].
template <class Visitor>
__device__ __forceinline__ void IfRepeated(const SelectionCall& call, const Uses& uses,
                                           int64_t channels, Visitor visit) {
  if (uses.header->has_repeats == 0) return;
  const Place shape{call.view.outer, channels, call.view.inner};
  for (int64_t i = ThreadIndex(); i < shape.size(); i += kRepeatBlocks * kThreads) {
    visit(i, shape.PlaceOf(i));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) SumChunks(const SelectionCall call, const Uses uses) {
  IfRepeated(call, uses, call.indices.size / kChunk, [&](int64_t i, Place at) {
    const Uses::Range chunk{at.along[kChannel] * kChunk, (at.along[kChannel] + 1) * kChunk};
    const int64_t channel = at.along[kChannel] = ChannelOf(call, uses.keys[chunk.begin]);
    if (channel < 0 || uses.ranges[channel].end < chunk.end) return;
    static_cast<Accumulator<Sum, T>*>(uses.chunk_sums)[i] = SumOfUses<T>(call, uses, at, chunk);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) SumRepeats(const SelectionCall call, const Uses uses) {
  using Total = Accumulator<Sum, T>;
  IfRepeated(call, uses, call.view.length, [&](int64_t i, Place at) {
    if (uses.last[at.along[kChannel]] == 0) return;
    const Uses::Range all = uses.ranges[at.along[kChannel]];
    if (all.end - all.begin == 1) return;

    const Uses::Range chunks{(all.begin + kChunk - 1) / kChunk, all.end / kChunk};
    Total total;
    if (chunks.begin >= chunks.end) {
      total = SumOfUses<T>(call, uses, at, all);
    } else {
      const int64_t inner = call.view.inner;
      const Total* sums = static_cast<const Total*>(uses.chunk_sums) +
                          at.along[kLine] * (call.indices.size / kChunk) * inner + at.along[kWord];
      total = SumOfUses<T>(call, uses, at, {all.begin, chunks.begin * kChunk}) +
              SumOver<Total>(chunks, [&](int64_t chunk) { return sums[chunk * inner]; }) +
              SumOfUses<T>(call, uses, at, {chunks.end * kChunk, all.end});
    }
    static_cast<T*>(call.result)[i] = Convert<T>(static_cast<Widened<T>>(total));
  });
}

template <class T>
void LaunchGradient(const SelectionCall& call, void* workspace, Stream& stream) {
  const int64_t count = call.indices.size;
  if (count > 0 && call.view.length >= INT64_MAX / count) {
    return stream.Fail("the selection has too many channels and indices");
  }
  const Uses uses(call, workspace);
  stream.Clear(workspace, Uses::ClearedBytes(call));
  stream.ForEach(FindUses, count, call, uses);
  LaunchGather(call, uses, stream);
  if (count < 2) return;
  const auto blocks = [](int64_t threads) {
    return std::min<int64_t>(kRepeatBlocks, CeilDiv(threads, kThreads));
  };
  stream.Launch(SortUses, blocks(count), call, uses);
  stream.Launch(SumChunks<T>, blocks(Uses::ChunkSums(call)), call, uses);
  stream.Launch(SumRepeats<T>, blocks(call.result_size()), call, uses);
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) {
  const SelectionCall call(given);
  return call.is_gradient && call.result_size() > 0 ? Uses::Bytes(call) : 0;
}

void LaunchOnCuda(const Call& given, void* workspace, Stream& stream) {
  const SelectionCall call(given);
  if (call.result_size() == 0) return;
  if (!call.is_gradient) return LaunchGather(call, Indices{}, stream);
  VisitFloatType(call.type,
                 [&](auto zero) { LaunchGradient<decltype(zero)>(call, workspace, stream); });
}

}  // namespace keras_scan::selection
