// The SIMD targets, and the choice among them.

#ifndef CC_CPU_SIMD_H_
#define CC_CPU_SIMD_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "cc/core/error.h"

namespace keras_scan::cpu {

// A family's simd*.cc files are compiled once for each that is built, with KS_TARGET naming it.
enum class Simd { kBaseline, kAvx2, kAvx512 };

// Highway's name for it.
const char* NameOf(Simd target);

// The targets that are built and that this CPU can run, best first.
const std::vector<Simd>& SupportedTargets();

// Fails if there are none. What follows needs one.
Error CheckTargets();

// The best target, unless UseTarget chose another.
Simd CurrentTarget();

// Returns false if this CPU has no such target. An empty name undoes the choice.
bool UseTarget(std::string_view name);

// The target for a call on this many elements.
Simd TargetFor(int64_t elements);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_SIMD_H_
