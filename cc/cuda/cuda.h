// Launches a call on a GPU. Callers need no CUDA header.

#ifndef CC_CUDA_CUDA_H_
#define CC_CUDA_CUDA_H_

#include <cstddef>

#include "cc/core/call.h"

namespace keras_scan::cuda {

// Depends on the call's shapes and flags, not on its pointers. Makes no CUDA call.
size_t WorkspaceBytes(const Call& call);

// Enqueues the call on `stream`, a cudaStream_t, and does not wait. Every pointer is on the device,
// and `workspace` is aligned to 16 bytes and may hold anything. Invalid row splits give unspecified
// values and invalid channel indices give zeros, both within bounds.
Error Launch(const Call& call, void* workspace, void* stream);

}  // namespace keras_scan::cuda

#endif  // CC_CUDA_CUDA_H_
