// Runs a call on the CPU.

#ifndef CC_CPU_CPU_H_
#define CC_CPU_CPU_H_

#include <cstddef>

#include "cc/core/call.h"
#include "cc/cpu/threads.h"

namespace keras_scan::cpu {

// Depends on the call's shapes and flags, not on its pointers.
size_t WorkspaceBytes(const Call& call);

// Fails, before writing anything, on invalid row splits or channel indices.
Error Run(const Call& call, void* workspace, const Threads& threads);

}  // namespace keras_scan::cpu

#endif  // CC_CPU_CPU_H_
