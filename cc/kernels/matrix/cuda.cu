// A block is one worker of plan.h, and takes every so many tasks. Blocks never wait for each other.

#include "cc/cuda/stream.cuh"
#include "cc/kernels/families.h"
#include "cc/kernels/matrix/cuda_block.cuh"

namespace keras_scan::matrix {
namespace {

constexpr Appetite kAppetite{cuda::kEnoughMatrixTasks, cuda::kMaxMatrixBlocks,
                             cuda::kStatePerCopied};

// Shared memory starts with scratch for sums. The near states and the staged inputs follow if they
// fit. If not, they are in the workspace, where the inputs come after all that the plan has.
template <class T>
struct BlockPlan {
  BlockPlan(const MatrixCall& call, const Call& buffers, const Plan& plan)
      : stage(call, buffers), stages_start(plan.size()) {
    const size_t near_bytes = (plan.near_states * plan.state_size + stage.size()) * sizeof(T);
    using Scratch = typename SelectiveBlock<T>::Scratch;
    takes_chunks = call.kind == Kind::kSelective && call.keys % ThreadTile<T>::kKeys == 0 &&
                   sizeof(Scratch) + near_bytes <= cuda::kMaxSharedBytes;
    scratch_bytes = takes_chunks       ? sizeof(Scratch)
                    : call.is_gradient ? sizeof(typename BlockTile<T>::Dots)
                                       : 0;
    has_room = scratch_bytes + near_bytes <= cuda::kMaxSharedBytes;
    size = {takes_chunks ? SelectiveBlock<T>::kThreads : ThreadsFor(call.keys),
            scratch_bytes + (has_room ? near_bytes : 0)};
    workspace_bytes = (plan.size() + (has_room ? 0 : plan.workers * stage.size())) * sizeof(T);
  }

  static int ThreadsFor(int64_t keys) {
    int threads = cuda::kWarpSize;
    while (threads < cuda::kThreads && threads / kPacksInTile * cuda::kKeysPerThread < keys) {
      threads *= 2;
    }
    return threads;
  }

  StageLayout stage;
  int64_t stages_start;
  bool takes_chunks, has_room;
  size_t scratch_bytes, workspace_bytes;
  cuda::BlockSize size;
};

template <class Name, class Block, bool kIsGradient, class T>
KS_IN_KERNEL void RunTasks(const MatrixCall& call, const Plan& plan, const BlockPlan<T>& block,
                           bool has_room, const Arrays<T>& arrays, T* workspace) {
  using Tile = BlockTile<T>;
  T* const near = reinterpret_cast<T*>(dynamic_shared + block.scratch_bytes / sizeof(uint4));
  T* const staged = has_room ? near + plan.near_states * plan.state_size
                             : workspace + block.stages_start + blockIdx.x * block.stage.size();
  const Tile tile(call.keys, {block.stage, staged},
                  reinterpret_cast<typename Tile::Dots*>(dynamic_shared));
  Walk<Name, Tile, Block> walk(call, plan, arrays, tile, workspace, blockIdx.x,
                               has_room ? near : nullptr);
  for (int64_t task = blockIdx.x; task < plan.tasks; task += plan.workers) {
    walk.template Run<kIsGradient>(task);
  }
}

// A float32 block leaves the registers for a second one, on a GPU with the shared memory for that.
template <class Name, class T, bool kIsGradient>
__global__ void __launch_bounds__(cuda::kThreads, sizeof(T) == 4 ? cuda::kResidentBlocks / 2 : 1)
    RunSteps(const MatrixCall call, const Plan plan, const BlockPlan<T> block,
             const Arrays<T> arrays, T* workspace) {
  RunTasks<Name, void, kIsGradient>(call, plan, block, block.has_room, arrays, workspace);
}

template <class T, bool kIsGradient>
__global__ void __launch_bounds__(SelectiveBlock<T>::kThreads, 2)
    RunSelectiveChunks(const MatrixCall call, const Plan plan, const BlockPlan<T> block,
                       const Arrays<T> arrays, T* workspace) {
  RunTasks<RuleName<Selective>, SelectiveBlock<T>, kIsGradient>(call, plan, block,
                                                                /*has_room=*/true, arrays,
                                                                workspace);
}

template <class T>
__global__ void Add(const Addends<T> addends) {
  const int64_t i = cuda::ThreadIndex();
  if (i >= addends.size) return;
  T sum = addends.result[i];
  KS_UNROLL_BY(cuda::kWordsPerThread)
  for (int64_t n = 0; n < addends.count; ++n) sum += addends.first[n * addends.stride + i];
  addends.result[i] = sum;
}

template <class Name, class T>
void Launch(const MatrixCall& call, const Call& buffers, const Plan& plan, const Arrays<T>& arrays,
            void* workspace, cuda::Stream& stream) {
  T* const copies = static_cast<T*>(workspace) + plan.copies_start;
  stream.Clear(copies, plan.copies * plan.copy_size() * sizeof(T));
  const BlockPlan<T> block(call, buffers, plan);
  const auto by_steps = call.is_gradient ? RunSteps<Name, T, true> : RunSteps<Name, T, false>;
  const auto by_chunks =
      call.is_gradient ? RunSelectiveChunks<T, true> : RunSelectiveChunks<T, false>;
  stream.LaunchBlocksOf(block.size, block.takes_chunks ? by_chunks : by_steps, plan.workers, call,
                        plan, block, arrays, static_cast<T*>(workspace));
  ForEachAddends(call, buffers, plan, static_cast<T*>(workspace),
                 [&](const Addends<T>& addends) { stream.ForEach(Add<T>, addends.size, addends); });
}

}  // namespace

size_t CudaWorkspaceBytes(const Call& given) {
  const MatrixCall call(given);
  if (call.has_no_state() || call.keys > StageLayout::kMaxKeys) return 0;
  const Plan plan(call, given, kAppetite);
  return call.element_bytes == 8 ? BlockPlan<double>(call, given, plan).workspace_bytes
                                 : BlockPlan<float>(call, given, plan).workspace_bytes;
}

void LaunchOnCuda(const Call& given, void* workspace, cuda::Stream& stream) {
  const MatrixCall call(given);
  ClearResults(call, given, [&](void* memory, size_t bytes) { stream.Clear(memory, bytes); });
  if (call.has_no_state()) return;
  if (call.keys > StageLayout::kMaxKeys) return stream.Fail("a state has too many keys");
  const Plan plan(call, given, kAppetite);
  VisitRule(call, given, [&](auto name, const auto& arrays) {
    Launch<decltype(name)>(call, given, plan, arrays, workspace, stream);
  });
}

}  // namespace keras_scan::matrix
