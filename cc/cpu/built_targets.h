// The SIMD targets that this build has. Bazel defines KS_BUILT_TARGETS.

#ifndef CC_CPU_BUILT_TARGETS_H_
#define CC_CPU_BUILT_TARGETS_H_

#include <cstdint>
#include <type_traits>

#include "cc/cpu/simd.h"

namespace keras_scan::cpu {

template <Simd... kAll>
struct Targets {
  template <class Visitor>
  static void Visit(Simd target, Visitor visit) {
    ((target == kAll ? visit(std::integral_constant<Simd, kAll>()) : void()), ...);
  }
};

using BuiltTargets = Targets<KS_BUILT_TARGETS>;

// Calls `visit` with the target for a call on this many elements, as a constant.
template <class Visitor>
void WithTargetFor(int64_t elements, Visitor visit) {
  BuiltTargets::Visit(TargetFor(elements), visit);
}

}  // namespace keras_scan::cpu

#endif  // CC_CPU_BUILT_TARGETS_H_
