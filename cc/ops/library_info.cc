// What tf_ops asks of the library through ctypes.

#include "cc/cpu/target.h"

extern "C" {

const char* KerasScanCurrentSimdTarget() { return keras_scan::cpu::CurrentTarget().name; }

// The name of the index-th target that this CPU supports, or null.
const char* KerasScanSimdTarget(unsigned index) {
  const auto& targets = keras_scan::cpu::SupportedTargets();
  return index < targets.size() ? targets[index]->name : nullptr;
}

bool KerasScanUseSimdTarget(const char* name) { return keras_scan::cpu::UseTarget(name); }

}  // extern "C"
