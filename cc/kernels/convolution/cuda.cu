// A thread takes one channel of a part of the steps, and of the same part of the states.

#include <algorithm>

#include "cc/cuda/device_column_sums.cuh"
#include "cc/cuda/lane_number.cuh"
#include "cc/cuda/stream.cuh"
#include "cc/kernels/convolution/cuda_window.cuh"
#include "cc/kernels/convolution/taps.h"
#include "cc/kernels/families.h"

namespace keras_scan::convolution {
namespace {

template <class T>
struct OneChannel {
  using V = cuda::Number<T>;

  KS_IN_KERNEL V Load(const T* step) const { return V(step[channel]); }
  KS_IN_KERNEL void Store(T* step, V value) const { step[channel] = value.value; }

  template <class Visitor>
  KS_IN_KERNEL void operator()(Visitor visit) const {
    visit(*this);
  }

  int64_t channel;
};

template <class T, bool kIsGradient>
__global__ void __launch_bounds__(cuda::kThreads, sizeof(T) == 4 ? 3 : 1)
    Convolve(const ConvolutionCall call, const Arrays<T> arrays, int64_t parts, T* sums) {
  const int64_t part = cuda::ThreadIndex() / call.channels;
  const int64_t channel = cuda::ThreadIndex() % call.channels;
  if (part >= parts) return;
  const Taps<T, OneChannel<T>> taps(call, arrays, {channel});
  SlidingWindow<T, kIsGradient> window(call, arrays, channel);
  const int64_t steps = call.rows.steps, own = (steps + parts - 1) / parts, end = (part + 1) * own;
  T* const own_sums = kIsGradient ? sums + part * call.sums() : nullptr;
  taps.template OfSteps<kIsGradient>(part * own, end < steps ? end : steps, own_sums, window);
  if constexpr (kIsGradient) window.AddTo(own_sums);
  for (int64_t i = part; i < call.rows.count * call.reach; i += parts) {
    taps.template OfState<kIsGradient>(i);
  }
}

// Each part of a gradient has sums of its own, so there are only enough to fill the GPU.
int64_t Parts(const ConvolutionCall& call) {
  const int64_t wanted = std::max(call.rows.steps / (2 * cuda::kConvolvedSteps), int64_t{1});
  if (!call.is_gradient) return std::max(wanted, call.reach > 0 ? call.rows.count : 0);
  const int64_t enough =
      std::min<int64_t>(cuda::kSummingThreads / call.channels, cuda::kMaxCopiesOfSums);
  return std::clamp<int64_t>(std::min(enough, call.rows.steps / (call.reach + 1)), 1, wanted);
}

template <class T>
void Launch(const ConvolutionCall& call, const Arrays<T>& arrays, void* workspace,
            cuda::Stream& stream) {
  T* const sums = static_cast<T*>(workspace);
  const int64_t parts = Parts(call);
  stream.ForEach(call.is_gradient ? Convolve<T, true> : Convolve<T, false>, parts * call.channels,
                 call, arrays, parts, sums);
  if (!call.is_gradient) return;
  const int64_t of_kernel = call.sums() - call.channels;
  cuda::LaunchColumnSums<double, T>({sums, parts, of_kernel, call.sums()}, arrays.d_kernel, stream);
  cuda::LaunchColumnSums<double, T>({sums + of_kernel, parts, call.channels, call.sums()},
                                    arrays.d_bias, stream);
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) {
  const ConvolutionCall call(given);
  return call.is_gradient && call.channels > 0 ? Parts(call) * call.sums() * call.element_bytes : 0;
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const ConvolutionCall call(given);
  if (call.channels == 0) return;
  VisitArrays<Arrays>(given, [&](const auto& arrays) { Launch(call, arrays, workspace, stream); });
}

}  // namespace keras_scan::convolution
