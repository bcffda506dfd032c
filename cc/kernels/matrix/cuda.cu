// A block is one worker of plan.h, and takes every so many tasks. Blocks never wait for each other.

#include "cc/cuda/stream.cuh"
#include "cc/kernels/families.h"
#include "cc/kernels/matrix/cuda_tile.cuh"

namespace keras_scan::matrix {
namespace {

constexpr Appetite kAppetite{cuda::kEnoughMatrixTasks, cuda::kMaxMatrixBlocks, 16};

// Shared memory holds a gradient's dots, and then the near states if they fit.
template <class Name, class T, bool kIsGradient>
__global__ void __launch_bounds__(cuda::kThreads, 1)
    RunTasks(const MatrixCall call, const Plan plan, const Arrays<T> arrays, T* workspace,
             bool has_room) {
  using Tile = BlockTile<T>;
  auto* const dots = reinterpret_cast<typename Tile::Dots*>(dynamic_shared);
  T* const near = has_room ? reinterpret_cast<T*>(dots + kIsGradient) : nullptr;
  Walk<Name, Tile> walk(call, plan, arrays, Tile(call.keys, dots), workspace, blockIdx.x, near);
  for (int64_t task = blockIdx.x; task < plan.tasks; task += plan.workers) {
    walk.template Run<kIsGradient>(task);
  }
}

template <class T>
__global__ void Add(const Addends<T> addends) {
  const int64_t i = cuda::ThreadIndex();
  if (i >= addends.size) return;
  T sum = addends.result[i];
  for (int64_t n = 0; n < addends.count; ++n) sum += addends.first[n * addends.stride + i];
  addends.result[i] = sum;
}

template <class Name, class T>
void Launch(const MatrixCall& call, const Call& buffers, const Plan& plan, const Arrays<T>& arrays,
            void* workspace, cuda::Stream& stream) {
  T* const copies = static_cast<T*>(workspace) + plan.copies_start;
  stream.Clear(copies, plan.copies * plan.copy_size() * sizeof(T));
  const size_t for_dots = call.is_gradient ? sizeof(typename BlockTile<T>::Dots) : 0;
  const size_t for_all = for_dots + plan.near_states * plan.state_size * sizeof(T);
  const bool has_room = for_all <= cuda::kMaxSharedBytes;
  stream.LaunchBlocksOf({Slices(call.keys) * kPacksInTile, has_room ? for_all : for_dots},
                        call.is_gradient ? RunTasks<Name, T, true> : RunTasks<Name, T, false>,
                        plan.workers, call, plan, arrays, static_cast<T*>(workspace), has_room);
  ForEachAddends(call, buffers, plan, static_cast<T*>(workspace),
                 [&](const Addends<T>& addends) { stream.ForEach(Add<T>, addends.size, addends); });
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) {
  const MatrixCall call(given);
  return call.has_no_state() ? 0 : Plan(call, given, kAppetite).size() * call.element_bytes;
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const MatrixCall call(given);
  ClearResults(call, given, [&](void* memory, size_t bytes) { stream.Clear(memory, bytes); });
  if (call.has_no_state()) return;
  const Plan plan(call, given, kAppetite);
  VisitRule(call, given, [&](auto name, const auto& arrays) {
    Launch<decltype(name)>(call, given, plan, arrays, workspace, stream);
  });
}

}  // namespace keras_scan::matrix
