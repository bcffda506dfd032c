// One thread's run: consecutive steps of one channel, scanned by a plain loop.
//
// A run that ends beyond its tile goes on over whatever shared memory holds. Nothing that follows
// depends on those steps, and they are never written to the tensor.

#ifndef CC_CUDA_LANE_SCAN_CUH_
#define CC_CUDA_LANE_SCAN_CUH_

#include <cstdint>

#include "cc/cuda/block_tile.cuh"
#include "cc/cuda/device_head_flags.cuh"
#include "cc/cuda/lane_site.cuh"
#include "cc/cuda/stretch.cuh"
#include "cc/cuda/warp_scan.cuh"

namespace keras_scan::cuda {

// Where a run's steps stand in their segments, as a bit for each.
struct RunBoundaries {
  uint32_t restarts = 0;  // Takes nothing from the step before.
  uint32_t skipped = 0, first = 0, last = 0;

  RunBoundaries() = default;
  __device__ RunBoundaries(uint64_t window, bool skips_first) : last(window >> 2) {
    const uint32_t opens = window >> 1;
    skipped = skips_first ? opens : 0;
    first = skips_first ? window & ~opens : opens;
    restarts = opens | first;
  }

  __device__ void Advance() { restarts >>= 1, skipped >>= 1, first >>= 1, last >>= 1; }
};

template <class Pass, int kUnrollWithoutBoundaries>
class LaneScan {
  using Combiner = typename Pass::Combiner;
  using Element = typename Pass::Element;
  using Scalar = std::conditional_t<Combiner::kHoldsPositions, Accumulator<Combiner, Element>,
                                    Widened<Element>>;
  static_assert(kLongestRun + 2 <= HeadFlags::kWindowBits);

 public:
  using Carry = Stretch<Combiner, Accumulator<Combiner, Element>>;

  // Every thread of the block makes one, even if the tile has no run for it.
  __device__ __forceinline__ LaneScan(const Route& route, const Tiling& tiling, const Tile& tile,
                                      const Seat& seat, const HeadFlags& heads)
      : route_(route), tiling_(tiling), tile_(tile), seat_(seat) {
    if (exists()) {
      window_ = heads.Window(route, first_step(), tile.position_before + steps_before()) &
                ((uint64_t{4} << tiling.run_steps) - 1);
    }
    warp_has_boundaries_ = __ballot_sync(kAllLanes, window_ != 0) != 0;
  }

  __device__ bool opens_with_restart() const { return boundaries().restarts & 1; }

  // Products of factors near 1 round with a bias, which would grow from run to run. So those are
  // totalled in the accumulator type.
  __device__ __forceinline__ Carry Total(const Pass& pass) const {
    using T = std::conditional_t<kMayOverflow<Combiner, Scalar>, typename Carry::Scalar, Scalar>;
    auto total = Stretch<Combiner, T>::Empty();
    Walk(pass, [&](const Site<Scalar>&, Step step, bool is_first) {
      total = is_first ? step.template As<T>() : total.ThenStep(step.template As<T>());
    });
    return total.template As<typename Carry::Scalar>();
  }

  // `carry` aggregates all that precedes the run.
  __device__ __forceinline__ void Store(const Pass& pass, Carry carry) const {
    // A sum adds its carry last, unrounded. A large one then costs no precision, and each run ends
    // where the next begins, so that a sum of terms that are not negative never decreases.
    constexpr bool kAddsCarryLast = Combiner::kNeverDips;
    Step running = kAddsCarryLast ? Step::Empty() : carry.template As<Scalar>();
    Walk(pass, [&](const Site<Scalar>& at, Step step, bool) {
      Step result = running = running.ThenStep(step);
      if constexpr (kAddsCarryLast) {
        result = carry.Then(running.template As<typename Carry::Scalar>()).template As<Scalar>();
      }
      pass.Store(at, result.aggregate);
      if (at.is_skipped) pass.Fill(at);
    });
  }

 private:
  using Step = Stretch<Combiner, Scalar>;

  __device__ int steps_before() const { return seat_.run * tiling_.run_steps; }
  __device__ int steps_left() const { return tile_.steps - steps_before(); }
  __device__ bool exists() const { return steps_left() > 0 && seat_.channel < tile_.channels; }
  __device__ int64_t first_step() const { return tile_.first_step + steps_before(); }
  __device__ RunBoundaries boundaries() const { return {window_, route_.skips_first}; }

  // Calls visit(site, step, whether it is the first) for each step. The one loop is compiled for
  // three cases, so that the commoner ones drop the tests that they do not need.
  template <class Visitor>
  __device__ __forceinline__ void Walk(const Pass& pass, Visitor visit) const {
    if (!exists()) return;
    if (!warp_has_boundaries_) {
      Loop<kUnrollWithoutBoundaries, false>(pass, RunBoundaries(), visit);
    } else if (route_.state_end == Route::kNoState) {
      Loop<kUnrolledSteps, false>(pass, boundaries(), visit);
    } else {
      Loop<1, true>(pass, boundaries(), visit);
    }
  }

  template <int kUnroll, bool kFindsStates, class Visitor>
  __device__ __forceinline__ void Loop(const Pass& pass, RunBoundaries boundaries,
                                       Visitor visit) const {
    const int stride = tiling_.stride(route_);
    int offset = steps_before() * stride + seat_.channel;
    [[maybe_unused]] uint64_t position = 0;
    KS_UNROLL_BY(kUnroll)
    for (int i = 0; i < tiling_.run_steps; ++i, offset += stride, boundaries.Advance()) {
      const auto here = [](uint32_t bits) { return (bits & 1) != 0; };
      Site<Scalar> at{offset,
                      stride,
                      here(boundaries.skipped),
                      {here(boundaries.first)},
                      {here(boundaries.last)}};
      if constexpr (kFindsStates) FindState(at, i);
      if constexpr (Combiner::kHoldsPositions) {
        position += route_.reverse ? -1 : 1;
        if (i == 0 || here(boundaries.restarts)) position = PositionOf(i);
        at.position.value = static_cast<int64_t>(position);
      }
      visit(at, Step::OfStep(pass.Load(at), here(boundaries.restarts)), i == 0);
    }
  }

  __device__ __forceinline__ void FindState(Site<Scalar>& at, int i) const {
    constexpr bool kIsFirst = Pass::kStateEnd == Route::kStateAtFirst;
    const bool is_end = kIsFirst ? at.first.value || at.is_skipped : at.last.value;
    if (!is_end || i >= steps_left()) return;
    const View& view = route_.view;
    const bool follows_skipped = kIsFirst && at.first.value && route_.skips_first;
    const int64_t step = route_.StepInMemory(first_step() + i - follows_skipped);
    const int64_t line = step / view.length, position = step - line * view.length;
    const int64_t channel = tile_.first_channel + seat_.channel;
    at.has_state = {route_.HasStateAt(position, route_.boundaries.LiveLength(view))};
    at.state_offset = route_.StateOffset(line, position) + channel;
    at.tensor_offset = step * view.inner + channel;
  }

  __device__ __forceinline__ uint64_t PositionOf(int i) const {
    return route_.boundaries.InRow(route_.StepInMemory(first_step() + i) % route_.view.length);
  }

  const Route& route_;
  const Tiling& tiling_;
  const Tile& tile_;
  const Seat& seat_;
  uint64_t window_ = 0;
  bool warp_has_boundaries_;
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_LANE_SCAN_CUH_
