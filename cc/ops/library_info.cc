// What tf_ops asks of the library through ctypes, apart from KerasScanSpecs.

#include "cc/cpu/simd.h"

namespace cpu = keras_scan::cpu;

extern "C" {

const char* KerasScanCurrentSimdTarget() { return cpu::NameOf(cpu::CurrentTarget()); }

// The name of the index-th target that this CPU supports, or null.
const char* KerasScanSimdTarget(unsigned index) {
  const auto& targets = cpu::SupportedTargets();
  return index < targets.size() ? cpu::NameOf(targets[index]) : nullptr;
}

bool KerasScanUseSimdTarget(const char* name) { return cpu::UseTarget(name); }

}  // extern "C"
