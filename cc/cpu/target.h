// The kernels of one SIMD target, and the choice among targets.

#ifndef CC_CPU_TARGET_H_
#define CC_CPU_TARGET_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "cc/core/call.h"
#include "cc/cpu/channel_map.h"
#include "cc/cpu/threads.h"

namespace keras_scan::cpu {

struct Target {
  const char* name;
  int64_t highway_bit;
  void (*scan)(const ScanCall& call, void* workspace, const Threads& threads);
  void (*select)(const SelectCall& call, const ChannelMap& map, int64_t begin, int64_t end);
};

// Each is defined by one compilation of target.cc.
extern const Target kBaselineTarget, kAvx2Target, kAvx512Target;

// The targets that this CPU can run, best first.
const std::vector<const Target*>& SupportedTargets();

// The best target, unless UseTarget chose another.
const Target& CurrentTarget();

// The target for a call on this many elements.
const Target& TargetFor(int64_t elements);

// Returns false if this CPU has no such target. An empty name undoes the choice.
bool UseTarget(std::string_view name);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_TARGET_H_
