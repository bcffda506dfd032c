// Compiled once for each SIMD target.

#include <cmath>

#include "cc/kernels/chain/cpu.h"
// Whatever holds no vectors comes first.
#include "cc/cpu/simd_begin.h"
// From here on, functions may use the target's instructions.
#include "cc/cpu/lane_math.h"
#include "cc/cpu/vector_team.h"
#include "cc/kernels/chain/walk.h"

namespace keras_scan::chain {
namespace {

// Copies, which no store can be taken to change.
template <Kind kKind, class T>
void WalkPart(const ChainCall call, const Plan plan, const Arrays<T> arrays, void* workspace,
              int64_t part) {
  Walk<kKind, T, cpu::HWY_NAMESPACE::VectorTeam<T>>(call, plan, arrays, workspace, part).Run();
}

}  // namespace

template <cpu::Simd kTarget>
void WalkParts(const ChainCall& call, const Call& buffers, const Plan& plan, void* workspace,
               const cpu::Threads& threads) {
  VisitArrays<Arrays>(buffers, [&](const auto& arrays) {
    call.VisitKind([&](auto kind) {
      cpu::ParallelFor(threads, plan.parts, [&](int64_t part) {
        WalkPart<decltype(kind)::value>(call, plan, arrays, workspace, part);
      });
    });
  });
}

template void WalkParts<cpu::Simd::KS_TARGET>(const ChainCall&, const Call&, const Plan&, void*,
                                              const cpu::Threads&);

}  // namespace keras_scan::chain

HWY_AFTER_NAMESPACE();
