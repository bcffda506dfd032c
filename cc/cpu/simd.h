// The SIMD targets, and the choice among them.

#ifndef CC_CPU_SIMD_H_
#define CC_CPU_SIMD_H_

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace keras_scan::cpu {

// A family's simd.cc is compiled once for each, with KS_TARGET naming it.
enum class Simd { kBaseline, kAvx2, kAvx512 };

// Highway's name for it.
const char* NameOf(Simd target);

// The targets that this CPU can run, best first.
const std::vector<Simd>& SupportedTargets();

// The best target, unless UseTarget chose another.
Simd CurrentTarget();

// Returns false if this CPU has no such target. An empty name undoes the choice.
bool UseTarget(std::string_view name);

// The target for a call on this many elements.
Simd TargetFor(int64_t elements);

// Calls `visit` with that target as a constant.
template <class Visitor>
void WithTargetFor([[maybe_unused]] int64_t elements, Visitor visit) {
#ifdef __x86_64__
  const Simd target = TargetFor(elements);
  if (target == Simd::kAvx512) return visit(std::integral_constant<Simd, Simd::kAvx512>());
  if (target == Simd::kAvx2) return visit(std::integral_constant<Simd, Simd::kAvx2>());
#endif
  visit(std::integral_constant<Simd, Simd::kBaseline>());
}

}  // namespace keras_scan::cpu

#endif  // CC_CPU_SIMD_H_
