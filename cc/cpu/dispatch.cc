#include <atomic>

#include "cc/cpu/target.h"
#include "cc/cpu/tuning.h"
#include "hwy/targets.h"

namespace keras_scan::cpu {
namespace {

std::atomic<const Target*> chosen_target{nullptr};

}  // namespace

const std::vector<const Target*>& SupportedTargets() {
  static const auto* const targets = [] {
    auto* supported = new std::vector<const Target*>;
#if HWY_ARCH_X86_64
    for (const Target* target : {&kAvx512Target, &kAvx2Target}) {
      if (hwy::SupportedTargets() & target->highway_bit) supported->push_back(target);
    }
#endif
    supported->push_back(&kBaselineTarget);
    return supported;
  }();
  return *targets;
}

const Target& CurrentTarget() {
  const Target* chosen = chosen_target.load();
  return chosen ? *chosen : *SupportedTargets().front();
}

const Target& TargetFor(int64_t elements) {
  const bool steps_down = elements < kMinAvx512Elements && !chosen_target.load() &&
                          SupportedTargets().front()->highway_bit == HWY_AVX3;
  return steps_down ? *SupportedTargets()[1] : CurrentTarget();
}

bool UseTarget(std::string_view name) {
  if (name.empty()) {
    chosen_target.store(nullptr);
    return true;
  }
  for (const Target* target : SupportedTargets()) {
    if (target->name == name) {
      chosen_target.store(target);
      return true;
    }
  }
  return false;
}

}  // namespace keras_scan::cpu
