#include "cc/cuda/marks.cuh"

namespace keras_scan::cuda {
namespace {

// A thread for each line, and one for the end of the last.
__global__ void MarkLines(View view, Borders borders, Marks marks) {
  const int64_t line = ThreadIndex();
  if (line <= view.outer) marks.Set(line * view.length);
  if (line < view.outer && borders.live_length) {
    marks.Set(line * view.length + borders.LiveLength(view));
  }
}

// A thread for each split of each line.
__global__ void MarkRows(View view, IndexArray splits, Marks marks) {
  const int64_t line = ThreadIndex() / splits.size, split = splits[ThreadIndex() % splits.size];
  if (line < view.outer && split > 0 && split < view.length) marks.Set(line * view.length + split);
}

// A thread for each bit, and a warp for each word.
__global__ void MarkChanges(IndexArray ids, Marks marks) {
  const int64_t step = ThreadIndex() - 1;
  const bool changes = step > 0 && step < ids.size && ids[step] != ids[step - 1];
  const uint32_t word = __ballot_sync(~0u, changes);
  if (threadIdx.x % kWarpSize == 0 && word != 0) marks.words[ThreadIndex() / 32] = word;
}

}  // namespace

void MarkBorders(const View& view, const Borders& borders, Marks marks, Stream& stream) {
  if (borders.source == Borders::kSegmentIds) {
    stream.ForEach(MarkChanges, view.steps() + 1, borders.values, marks);
  } else if (borders.source == Borders::kRowSplits) {
    stream.ForEach(MarkRows, view.outer * borders.values.size, view, borders.values, marks);
  }
  stream.ForEach(MarkLines, view.outer + 1, view, borders, marks);
}

}  // namespace keras_scan::cuda
