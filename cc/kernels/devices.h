// Runs a call of any op on a device. Callers need no header of CUDA or Highway.
//
// A workspace's size depends on the call's shapes and attributes, not on its pointers. The
// workspace is aligned to 16 bytes, and may hold anything.

#ifndef CC_KERNELS_DEVICES_H_
#define CC_KERNELS_DEVICES_H_

#include <cstddef>

#include "cc/core/call.h"

namespace keras_scan::cpu {

struct Threads;

size_t WorkspaceBytes(const Call& call);

// Fails, before writing anything, on invalid row splits or indices.
Error Run(const Call& call, void* workspace, const Threads& threads);

}  // namespace keras_scan::cpu

namespace keras_scan::cuda {

// False in a library without CUDA, where every launch fails.
bool IsBuilt();

// Makes no CUDA call.
size_t WorkspaceBytes(const Call& call);

// Enqueues the call on `stream`, a cudaStream_t, and does not wait. Every pointer is on the device.
// Invalid row splits give unspecified values and invalid indices give zeros, both within bounds.
Error Launch(const Call& call, void* workspace, void* stream);

}  // namespace keras_scan::cuda

#endif  // CC_KERNELS_DEVICES_H_
