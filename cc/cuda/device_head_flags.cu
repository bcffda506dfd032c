#include "cc/cuda/device_head_flags.cuh"

namespace keras_scan::cuda {
namespace {

// A thread for each split of each line.
__global__ void MarkRows(View view, IndexArray splits, uint32_t* words) {
  const int64_t line = ThreadIndex() / splits.size, split = splits[ThreadIndex() % splits.size];
  if (line >= view.outer || split <= 0 || split >= view.length) return;
  const int64_t step = line * view.length + split;
  atomicOr(words + step / 32, 1u << step % 32);
}

constexpr int kIdsPerThread = 8;

// A warp makes a few words, with a bit of each from every thread.
template <class Id>
__global__ void MarkChanges(const Id* ids, int64_t steps, uint32_t* words) {
  const int lane = threadIdx.x % kWarpSize;
  const int64_t first_word = ThreadIndex() / kWarpSize * kIdsPerThread;
  bool changes[kIdsPerThread];
  KS_UNROLL for (int i = 0; i < kIdsPerThread; ++i) {
    // Steps without a predecessor compare the first id with itself, as a branch would stall loads.
    const int64_t step = (first_word + i) * kWarpSize + lane;
    const bool has_predecessor = step > 0 && step < steps;
    changes[i] = ids[has_predecessor ? step : 0] != ids[has_predecessor ? step - 1 : 0];
  }
  KS_UNROLL for (int i = 0; i < kIdsPerThread; ++i) {
    const uint32_t word = __ballot_sync(~0u, changes[i]);
    if (lane == 0 && word != 0) words[first_word + i] = word;
  }
}

}  // namespace

HeadFlags::HeadFlags(const View& view, const Boundaries& boundaries, uint32_t* words,
                     Stream& stream)
    : words_(words) {
  for (int64_t bit = 0; bit < kWindowBits; bit += view.length) every_line_ |= uint64_t{1} << bit;

  const IndexArray& values = boundaries.values;
  const auto mark_changes = [&](auto id) {
    using Id = decltype(id);
    stream.Launch(MarkChanges<Id>, CeilDiv(view.steps(), kThreads * kIdsPerThread),
                  static_cast<const Id*>(values.data), view.steps(), words + 1);
  };
  if (boundaries.source == Boundaries::kRowSplits) {
    stream.ForEach(MarkRows, view.outer * values.size, view, values, words + 1);
  } else if (boundaries.source == Boundaries::kSegmentIds) {
    values.is_64_bit ? mark_changes(int64_t{}) : mark_changes(int32_t{});
  }
}

}  // namespace keras_scan::cuda
