#include "cc/cpu/simd.h"

#include <algorithm>
#include <atomic>

#include "cc/cpu/built_targets.h"
#include "cc/cpu/tuning.h"
#include "hwy/targets.h"

namespace keras_scan::cpu {

namespace {

std::atomic<const Simd*> chosen_target{nullptr};

// Highway's own detection is in its library, whose names TensorFlow exports too, in any version.
std::vector<Simd> DetectTargets() {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  if (has_avx2 && has_avx512) return {Simd::kAvx512, Simd::kAvx2, Simd::kBaseline};
  if (has_avx2) return {Simd::kAvx2, Simd::kBaseline};
#endif
  return {Simd::kBaseline};
}

template <Simd... kBuilt>
std::vector<Simd> DetectAmong(Targets<kBuilt...>) {
  std::vector<Simd> targets = DetectTargets();
  const auto is_missing = [](Simd target) { return ((target != kBuilt) && ...); };
  targets.erase(std::remove_if(targets.begin(), targets.end(), is_missing), targets.end());
  return targets;
}

}  // namespace

const char* NameOf(Simd target) {
  if (target == Simd::kBaseline) return hwy::TargetName(HWY_STATIC_TARGET);
  return hwy::TargetName(target == Simd::kAvx2 ? HWY_AVX2 : HWY_AVX3);
}

const std::vector<Simd>& SupportedTargets() {
  static const auto* const targets = new std::vector(DetectAmong(BuiltTargets()));
  return *targets;
}

Error CheckTargets() {
  if (!SupportedTargets().empty()) return {};
  return "keras-scan was built for a machine with AVX2, and this CPU lacks that. Install it again "
         "on this machine, or build it for every CPU, with KERAS_SCAN_SIMD_TARGETS=all.";
}

Simd CurrentTarget() {
  const Simd* chosen = chosen_target.load();
  return chosen ? *chosen : SupportedTargets().front();
}

bool UseTarget(std::string_view name) {
  if (name.empty()) {
    chosen_target.store(nullptr);
    return true;
  }
  for (const Simd& target : SupportedTargets()) {
    if (NameOf(target) == name) {
      chosen_target.store(&target);
      return true;
    }
  }
  return false;
}

Simd TargetFor(int64_t elements) {
  const Simd best = CurrentTarget();
  const bool steps_down =
      best == Simd::kAvx512 && elements < kMinAvx512Elements && !chosen_target.load();
  return steps_down ? Simd::kAvx2 : best;
}

}  // namespace keras_scan::cpu
