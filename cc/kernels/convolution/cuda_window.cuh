// A thread's shortcut through steps that are far from any boundary, for a kernel of a few taps.
//
// It loads many steps of its channel at once, and each of them once. The weights and the sums of
// their gradients stay in registers. Terms are added in the order of taps.h.

#ifndef CC_KERNELS_CONVOLUTION_CUDA_WINDOW_CUH_
#define CC_KERNELS_CONVOLUTION_CUDA_WINDOW_CUH_

#include <cmath>
#include <cstdint>

#include "cc/cuda/tuning.h"
#include "cc/kernels/convolution/call.h"

namespace keras_scan::convolution {

template <class T, bool kIsGradient>
class SlidingWindow {
  static constexpr int kReach = cuda::kHeldTaps - 1;
  static constexpr int kSteps = cuda::kConvolvedSteps / (1 + kIsGradient);
  // With which an int holds every offset from a window's start.
  static constexpr int kMaxChannels = INT32_MAX / (kSteps + kReach);

 public:
  KS_IN_KERNEL SlidingWindow(const ConvolutionCall& call, const Arrays<T>& arrays, int64_t channel)
      : call_(call),
        arrays_(arrays),
        channel_(channel),
        reach_(call.reach <= kReach && call.channels <= kMaxChannels ? call.reach : -1),
        bias_(arrays.bias[channel]) {
    ForEachLag([&](int lag) { weights_[lag] = arrays.kernel[OfLag(lag)]; });
  }

  // Takes some of the steps from `step` to before `stop`, in memory's order, and returns how many.
  KS_IN_KERNEL int operator()(const Row& row, int64_t step, int64_t stop) {
    const int count = CountFarSteps(row, step, stop);
    if (count <= 0) return 0;
    const int stride = row.reverse ? -call_.channels : call_.channels;
    const int64_t first = (row.reverse ? step + count - 1 : step) * call_.channels + channel_;
    T x[kReach + kSteps];
    Load(arrays_.x + first, stride, -kReach, -reach_, count, x);
    if constexpr (kIsGradient) {
      T dy[kSteps + kReach];
      Load(arrays_.dy + first, stride, 0, 0, count + reach_, dy);
      Backwards(x + kReach, dy, count, arrays_.d_x + first, stride);
    } else {
      Forwards(x + kReach, count, arrays_.y + first, stride);
    }
    return count;
  }

  // Adds what its steps gave to the part's sums.
  KS_IN_KERNEL void AddTo(T* sums) const {
    ForEachLag([&](int lag) { sums[OfLag(lag)] += d_weights_[lag]; });
    sums[call_.sums() - call_.channels + channel_] += d_bias_;
  }

 private:
  // The steps that read, and in a gradient are read by, a whole window of their own segment.
  KS_IN_KERNEL int CountFarSteps(const Row& row, int64_t step, int64_t stop) const {
    const int below = kIsGradient || !row.reverse ? reach_ : 0;
    const int above = kIsGradient || row.reverse ? reach_ : 0;
    if (reach_ < 0 || step - below < row.begin) return 0;
    const int64_t in_row = row.begin + row.length - above, end = in_row < stop ? in_row : stop;
    const int count = end - step < kSteps ? end - step : kSteps;
    for (int i = 1 - below; row.ids.data && i < count + above; ++i) {
      if (row.ids[step + i] != row.ids[step + i - 1]) return i - above;
    }
    return count;
  }

  // `values` starts at the time `origin`, and gets those from `begin` to before `end`.
  template <int kCount>
  KS_IN_KERNEL static void Load(const T* at_0, int stride, int origin, int begin, int end,
                                T (&values)[kCount]) {
    KS_UNROLL for (int t = origin; t < origin + kCount; ++t) {
      values[t - origin] = t >= begin && t < end ? at_0[t * stride] : 0;
    }
  }

  KS_IN_KERNEL void Forwards(const T* x, int count, T* y, int stride) const {
    KS_UNROLL for (int t = 0; t < kSteps; ++t) {
      T sum = bias_;
      KS_UNROLL for (int lag = kReach; lag >= 0; --lag) {
        if (lag <= reach_) sum = std::fma(weights_[lag], x[t - lag], sum);
      }
      if (t < count) y[t * stride] = sum;
    }
  }

  KS_IN_KERNEL void Backwards(const T* x, const T* dy, int count, T* d_x, int stride) {
    KS_UNROLL for (int t = 0; t < kSteps; ++t) {
      if (t >= count) break;
      T sum = 0;
      ForEachLag([&](int lag) {
        sum = std::fma(weights_[lag], dy[t + lag], sum);
        d_weights_[lag] = std::fma(dy[t], x[t - lag], d_weights_[lag]);
      });
      d_bias_ += dy[t];
      d_x[t * stride] = sum;
    }
  }

  template <class Visitor>
  KS_IN_KERNEL void ForEachLag(Visitor visit) const {
    KS_UNROLL for (int lag = 0; lag <= kReach; ++lag) {
      if (lag <= reach_) visit(lag);
    }
  }

  // In the kernel, of the weight with which a step reads one that is so much earlier.
  KS_IN_KERNEL int64_t OfLag(int lag) const { return (reach_ - lag) * call_.channels + channel_; }

  const ConvolutionCall& call_;
  const Arrays<T>& arrays_;
  const int64_t channel_;
  const int reach_;  // -1 if there are too many taps or channels.
  const T bias_;
  T weights_[kReach + 1] = {}, d_weights_[kReach + 1] = {}, d_bias_ = 0;
};

}  // namespace keras_scan::convolution

#endif  // CC_KERNELS_CONVOLUTION_CUDA_WINDOW_CUH_
