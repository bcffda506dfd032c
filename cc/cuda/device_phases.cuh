// Steps of one kernel, each of which sees all that the whole grid wrote in those before.
//
// Blocks take their work by tickets, in order. So a block waits only for work that running blocks
// hold, however few of them the GPU has room for.

#ifndef CC_CUDA_DEVICE_PHASES_CUH_
#define CC_CUDA_DEVICE_PHASES_CUH_

#include <cuda_runtime.h>

#include <cstdint>
#include <cuda/atomic>

#include "cc/cuda/tuning.h"

namespace keras_scan::cuda {

class Phases {
 public:
  // In device memory. They must start as 0.
  struct Counters {
    uint64_t taken, finished;
  };

  __device__ Phases(Counters& counters, uint64_t& shared_ticket)
      : counters_(counters), ticket_(shared_ticket) {
    Show(Draw());
  }

  // Has one whole block call work(i), for each i below `count`. Every thread runs the same phases.
  template <class Work>
  __device__ __forceinline__ void RunInBlocks(int64_t count, Work work) {
    const uint64_t end = begin_ + count;
    while (ticket_ < end) {
      const int64_t i = ticket_ - begin_;
      while (threadIdx.x == 0 &&
             Counter(counters_.finished).load(::cuda::memory_order_acquire) < begin_) {
      }
      const uint64_t next = Draw();  // It is on its way during the work.
      __syncthreads();
      work(i);
      __syncthreads();
      if (threadIdx.x == 0) Counter(counters_.finished).fetch_add(1, ::cuda::memory_order_release);
      Show(next);
    }
    begin_ = end;
  }

  // The same with one thread for each i.
  template <class Work>
  __device__ void Run(int64_t count, Work work) {
    RunInBlocks((count + kThreads - 1) / kThreads, [&](int64_t block) {
      if (const int64_t i = block * kThreads + threadIdx.x; i < count) work(i);
    });
  }

 private:
  using Counter = ::cuda::atomic_ref<uint64_t, ::cuda::thread_scope_device>;

  // The first thread draws a ticket, and then shows it to the others.
  __device__ uint64_t Draw() const {
    if (threadIdx.x != 0) return 0;
    return Counter(counters_.taken).fetch_add(1, ::cuda::memory_order_relaxed);
  }
  __device__ void Show(uint64_t drawn) {
    if (threadIdx.x == 0) ticket_ = drawn;
    __syncthreads();
  }

  Counters& counters_;
  uint64_t& ticket_;
  uint64_t begin_ = 0;  // The first ticket of the current phase.
};

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_DEVICE_PHASES_CUH_
