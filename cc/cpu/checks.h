// Checks the values of index operands, which a CPU can read before it starts.

#ifndef CC_CPU_CHECKS_H_
#define CC_CPU_CHECKS_H_

#include "cc/core/call.h"
#include "cc/cpu/threads.h"

namespace keras_scan::cpu {

// Whether the call's row splits and indices fit the dimensions that they refer to.
Error CheckPositions(const Call& call, const Threads& threads);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_CHECKS_H_
