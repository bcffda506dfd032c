// Moves steps of a tile between the tensor and shared memory, with all threads and in packs of 128
// bits wherever the addresses allow.

#ifndef CC_CUDA_BLOCK_COPY_CUH_
#define CC_CUDA_BLOCK_COPY_CUH_

#include <cuda_pipeline_primitives.h>

#include <cstdint>
#include <type_traits>

#include "cc/cuda/block_tile.cuh"
#include "cc/cuda/lane_prefetch.cuh"

namespace keras_scan::cuda {

// The smallest copy to shared memory that needs no register and no wait.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr size_t kSmallestAsyncCopy = SIZE_MAX;
#else
inline constexpr size_t kSmallestAsyncCopy = 4;
#endif

// The elements between the last 128-bit boundary and array[offset], which need not exist.
template <class T>
__device__ int Misalignment(const T* array, int64_t offset = 0) {
  return (reinterpret_cast<uintptr_t>(array) + offset * sizeof(T)) % kPackBytes / sizeof(T);
}

class TileCopy {
 public:
  __device__ TileCopy(const Route& route, const Tiling& tiling, const Tile& tile)
      : route_(route), tiling_(tiling), tile_(tile) {}

  // Copies steps [begin, end), counted from the tile's first, at which both pointers point. A const
  // tensor is read, and the copy is then only whole after AwaitTileCopies. Any other is written.
  template <class Element, class T>
  __device__ __forceinline__ void operator()(Element* tensor, T* shared, int begin, int end) const {
    constexpr int kLanes = kPackBytes / sizeof(T);
    const int lowest = route_.reverse ? 1 - end : begin;
    tensor += lowest * route_.view.inner;
    shared += lowest * tiling_.channels;
    const int size = (end - begin) * tiling_.channels, thread = threadIdx.x;

    if (tiling_.tiles_across > 1) {
      const bool packs = (Misalignment(tensor) | Misalignment(shared)) == 0 &&
                         route_.view.inner % kLanes == 0 && tiling_.channels % kLanes == 0;
      packs ? Strip<kLanes>(tensor, shared, size) : Strip<1>(tensor, shared, size);
    } else if (Misalignment(tensor) != Misalignment(shared)) {
      Every<1>(tensor + thread, kThreads, shared + thread, kThreads, size - thread);
    } else {
      const int head = -Misalignment(tensor) & (kLanes - 1);
      const int tail = size - ((size - head) & (kLanes - 1));
      const int first = head + thread * kLanes, stride = kThreads * kLanes;
      Every<kLanes, kWordsPerThread>(tensor + first, stride, shared + first, stride, tail - first);
      const int loose = thread < head ? thread : (tail > head ? tail : head) + thread - head;
      Every<1>(tensor + loose, kThreads, shared + loose, kThreads, loose < size);
    }
  }

  // Asks the L2 cache for the whole tile, at whose first step `tensor` points.
  template <class T>
  __device__ __forceinline__ void Expect(const T* tensor) const {
    constexpr int kLine = kCacheLineBytes / sizeof(T);
    if (route_.reverse) tensor -= (tile_.steps - 1) * route_.view.inner;
    KS_NO_UNROLL
    for (int i = threadIdx.x * kLine; i < tile_.steps * tile_.channels; i += kThreads * kLine) {
      Prefetch(tensor + i / tile_.channels * route_.view.inner + i % tile_.channels);
    }
  }

  // Reads steps [begin, end) from an array that is smaller than the tensor, and given from its
  // start.
  template <class T>
  __device__ __forceinline__ void Expand(const T* array, const Broadcast& broadcast, T* shared,
                                         int begin, int end) const {
    const Seat seat(tiling_);
    if (seat.run >= tiling_.runs || seat.channel >= tile_.channels) return;
    KS_NO_UNROLL for (int step = begin + seat.run; step < end; step += tiling_.runs) {
      const int64_t offset = tile_.offset + step * route_.stride() + seat.channel;
      shared[step * tiling_.stride(route_) + seat.channel] = array[broadcast.RunAt(offset).source];
    }
  }

 private:
  // For a tile that holds only some of each step's channels.
  template <int kCount, class Element, class T>
  __device__ __forceinline__ void Strip(Element* tensor, T* shared, int size) const {
    const int steps_at_once = tiling_.runs * kCount;
    const int step = threadIdx.x * kCount / tiling_.channels;
    const int channel = threadIdx.x * kCount % tiling_.channels;
    if (step >= steps_at_once || channel >= tile_.channels) return;
    const int first = threadIdx.x * kCount;
    Every<kCount>(tensor + step * route_.view.inner + channel, steps_at_once * route_.view.inner,
                  shared + first, steps_at_once * tiling_.channels, size - first);
  }

  // Moves kCount elements at each stride, up to `room` elements on in shared memory. Unrolling pays
  // where the strides are constants.
  template <int kCount, int kUnroll = 1, class Element, class T>
  __device__ __forceinline__ static void Every(Element* tensor, int64_t tensor_stride, T* shared,
                                               int stride, int room) {
    using Word = std::conditional_t<kCount == 1, T, uint4>;
    if constexpr (!std::is_const_v<Element> || sizeof(Word) >= kSmallestAsyncCopy) {
      KS_NO_UNROLL while (room > 0) {
        KS_UNROLL for (int i = 0; i < kUnroll; ++i) {
          if (i * stride >= room) continue;
          if constexpr (std::is_const_v<Element>) {
            __pipeline_memcpy_async(shared + i * stride, tensor + i * tensor_stride, sizeof(Word));
          } else {
            *reinterpret_cast<Word*>(tensor + i * tensor_stride) =
                *reinterpret_cast<const Word*>(shared + i * stride);
          }
        }
        tensor += kUnroll * tensor_stride, shared += kUnroll * stride, room -= kUnroll * stride;
      }
    } else {
      KS_NO_UNROLL while (room > 0) {
        Word words[kWordsPerThread] = {};
        KS_UNROLL for (int i = 0; i < kWordsPerThread; ++i, tensor += tensor_stride) {
          if (i * stride < room) words[i] = *reinterpret_cast<const Word*>(tensor);
        }
        KS_UNROLL for (int i = 0; i < kWordsPerThread; ++i, shared += stride, room -= stride) {
          if (room > 0) *reinterpret_cast<Word*>(shared) = words[i];
        }
      }
    }
  }

  const Route& route_;
  const Tiling& tiling_;
  const Tile& tile_;
};

// Waits for what every thread of the block has begun to read.
__device__ inline void AwaitTileCopies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_BLOCK_COPY_CUH_
