// Compiled once for each SIMD target.

#include "cc/kernels/convolution/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/vector_span.h"
#include "cc/kernels/convolution/taps.h"

namespace keras_scan::convolution {
namespace {

template <class T>
struct AllChannels {
  template <class Visitor>
  KS_INLINE void operator()(Visitor visit) const {
    cpu::HWY_NAMESPACE::ForEachVector<T>(count, visit);
  }

  int64_t count;
};

// Adds up one of the sums of all parts, in order.
template <class T>
void AddParts(const ConvolutionCall& call, const Arrays<T>& arrays, const T* sums, int64_t parts,
              int64_t index) {
  double total = 0;
  for (int64_t part = 0; part < parts; ++part) total += sums[part * call.sums() + index];
  const int64_t of_kernel = call.sums() - call.channels;
  (index < of_kernel ? arrays.d_kernel[index] : arrays.d_bias[index - of_kernel]) = total;
}

template <bool kIsGradient, class T>
void RunParts(const ConvolutionCall& call, const Arrays<T>& arrays, int64_t parts, void* workspace,
              const cpu::Threads& threads) {
  const Taps<T, AllChannels<T>> taps(call, arrays, {call.channels});
  T* const sums = static_cast<T*>(workspace);
  cpu::ParallelFor(threads, parts, [&](int64_t part) {
    const int64_t steps = call.rows.steps, states = call.rows.count * call.reach;
    taps.template OfSteps<kIsGradient>(steps * part / parts, steps * (part + 1) / parts,
                                       kIsGradient ? sums + part * call.sums() : nullptr);
    for (int64_t i = states * part / parts; i < states * (part + 1) / parts; ++i) {
      taps.template OfState<kIsGradient>(i);
    }
  });
  for (int64_t i = 0; kIsGradient && i < call.sums(); ++i) {
    AddParts(call, arrays, sums, parts, i);
  }
}

}  // namespace

template <cpu::Simd kTarget>
void Run(const ConvolutionCall& call, const Call& buffers, int64_t parts, void* workspace,
         const cpu::Threads& threads) {
  VisitArrays<Arrays>(buffers, [&](const auto& arrays) {
    call.is_gradient ? RunParts<true>(call, arrays, parts, workspace, threads)
                     : RunParts<false>(call, arrays, parts, workspace, threads);
  });
}

template void Run<cpu::Simd::KS_TARGET>(const ConvolutionCall&, const Call&, int64_t, void*,
                                        const cpu::Threads&);

}  // namespace keras_scan::convolution

HWY_AFTER_NAMESPACE();
