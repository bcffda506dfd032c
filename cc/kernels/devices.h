// Runs a call of any op on a device. Callers need no header of CUDA or Highway.
//
// A workspace's size depends on the call's shapes and attributes, not on its pointers. The
// workspace is aligned to 16 bytes, and may hold anything.

#ifndef CC_KERNELS_DEVICES_H_
#define CC_KERNELS_DEVICES_H_

#include <cstddef>
#include <optional>
#include <string>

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

// CUDA's number for the GPU that this thread's launches go to.
Error CurrentGpu(int& gpu);

// The GPU's model and architecture. This reserves nothing on it.
Error KindOf(int gpu, std::string& kind);

struct Failure {
  enum Kind {
    kRefused,      // As by a driver that is too old.
    kOutOfMemory,  // Which may pass.
    kFault,        // In a kernel. The process cannot use that GPU again.
    kWrongResult,  // For whoever checks the results to say.
  } kind;
  std::string cause;
};

// Runs a call whose buffers are on the host, through memory that it frees again, and waits for it.
// The GPU becomes the thread's current one.
std::optional<Failure> RunFromHost(const Call& call, int gpu);

}  // namespace keras_scan::cuda

#endif  // CC_KERNELS_DEVICES_H_
