// One thread's run: kSteps consecutive steps of one channel, scanned by a plain loop.
//
// A run that ends beyond its tile goes on over whatever shared memory holds. Nothing that follows
// depends on those steps, and they are never written to the tensor.

#ifndef CC_CUDA_THREAD_SCAN_CUH_
#define CC_CUDA_THREAD_SCAN_CUH_

#include <cstdint>

#include "cc/cuda/marks.cuh"
#include "cc/cuda/site.cuh"
#include "cc/cuda/stretch.cuh"
#include "cc/cuda/tile.cuh"

namespace keras_scan::cuda {

// Where a run's steps stand in their segments, as a bit for each.
struct RunBorders {
  uint32_t restarts = 0;  // Takes nothing from the step before.
  uint32_t skipped = 0, first = 0, last = 0;

  RunBorders() = default;
  __device__ RunBorders(uint64_t window, bool skips_first) : last(window >> 2) {
    const uint32_t opens = window >> 1;
    skipped = skips_first ? opens : 0;
    first = skips_first ? window & ~opens : opens;
    restarts = opens | first;
  }

  __device__ void Advance() { restarts >>= 1, skipped >>= 1, first >>= 1, last >>= 1; }
};

template <class Pass, int kSteps>
class ThreadScan {
  using Combiner = typename Pass::Combiner;
  using Scalar = Widened<typename Pass::Element>;
  static_assert(kSteps + 2 <= Marks::kWindowBits);

 public:
  using Carry = Stretch<Combiner, Accumulator<Combiner, typename Pass::Element>>;

  // Every thread of the block makes one, even if the tile has no run for it.
  __device__ __forceinline__ ThreadScan(const Route& route, const Tiling& tiling, const Tile& tile,
                                        const Seat& seat, const Marks& marks)
      : route_(route), tiling_(tiling), tile_(tile), seat_(seat) {
    if (exists()) {
      window_ = marks.Window(route, first_step()) & ((uint64_t{4} << kSteps) - 1);
    }
    warp_has_borders_ = __ballot_sync(kAllLanes, window_ != 0) != 0;
  }

  __device__ bool opens_with_restart() const { return borders().restarts & 1; }

  // Products of factors near 1 round with a bias, which would grow from run to run. So combiners
  // that multiply, the ones that never reorder, take their totals in the accumulator type.
  __device__ __forceinline__ Carry Total(const Pass& pass) const {
    using T = std::conditional_t<Combiner::kReorders, Scalar, typename Carry::Scalar>;
    auto total = Stretch<Combiner, T>::Empty();
    Walk<T>(pass, [&](const Site<Scalar>&, auto running) { total = running; });
    return total.template As<typename Carry::Scalar>();
  }

  // `carry` summarises all that precedes the run. It joins each step last, so that a large carry
  // rounds once and not at every step.
  __device__ __forceinline__ void Store(const Pass& pass, Carry carry) const {
    const auto rounded = carry.template As<Scalar>();
    Walk<Scalar>(pass, [&](const Site<Scalar>& at, auto running) {
      pass.Store(at, rounded.Then(running).summary);
      if (at.is_skipped) pass.Fill(at);
    });
  }

 private:
  __device__ int steps_left() const { return tile_.steps - seat_.run * kSteps; }
  __device__ bool exists() const { return steps_left() > 0 && seat_.channel < tile_.channels; }
  __device__ int64_t first_step() const { return tile_.first_step + seat_.run * kSteps; }
  __device__ RunBorders borders() const { return {window_, route_.skips_first}; }

  // Calls visit(site, the run up to there, in T) for each step. The one loop is compiled for three
  // cases, so that the commoner ones drop the tests that they do not need.
  template <class T, class Visitor>
  __device__ __forceinline__ void Walk(const Pass& pass, Visitor visit) const {
    if (!exists()) return;
    if (!warp_has_borders_) {
      Loop<T, kUnrolledSteps, false>(pass, RunBorders(), visit);
    } else if (!Pass::kHasState || route_.state_end == Route::kNoState) {
      Loop<T, kUnrolledSteps, false>(pass, borders(), visit);
    } else {
      Loop<T, 1, true>(pass, borders(), visit);
    }
  }

  template <class T, int kUnroll, bool kFindsStates, class Visitor>
  __device__ __forceinline__ void Loop(const Pass& pass, RunBorders borders, Visitor visit) const {
    const int stride = tiling_.stride(route_);
    int offset = seat_.run * kSteps * stride + seat_.channel;
    auto running = Stretch<Combiner, T>::Empty();
    KS_UNROLL_BY(kUnroll) for (int i = 0; i < kSteps; ++i, offset += stride, borders.Advance()) {
      const auto here = [](uint32_t bits) { return (bits & 1) != 0; };
      Site<Scalar> at{
          offset, stride, here(borders.skipped), {here(borders.first)}, {here(borders.last)}};
      if constexpr (kFindsStates) FindState(at, i);
      const Stretch<Combiner, Scalar> loaded{pass.Load(at), here(borders.restarts)};
      const auto own = loaded.template As<T>();
      running = i == 0 ? own : running.Then(own);
      visit(at, running);
    }
  }

  __device__ __forceinline__ void FindState(Site<Scalar>& at, int i) const {
    const Truth is_end = route_.state_end == Route::kStateAtFirst ? at.first : at.last;
    if (!Any(is_end) || i >= steps_left()) return;
    const View& view = route_.view;
    const Borders& borders = route_.borders;
    const int64_t step = route_.StepInMemory(first_step() + i);
    const int64_t line = step / view.length, position = step - line * view.length;
    at.has_state = {route_.HasStateAt(position, borders.LiveLength(view))};
    const int64_t row = line * borders.rows() + borders.RowAt(position);
    at.state_offset = row * view.inner + tile_.first_channel + seat_.channel;
  }

  const Route& route_;
  const Tiling& tiling_;
  const Tile& tile_;
  const Seat& seat_;
  uint64_t window_ = 0;
  bool warp_has_borders_;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_THREAD_SCAN_CUH_
