// The state of the stand-in for CUDA: two GPUs, whose memory is the host's and whose kernels do
// nothing. TensorFlow runs its real GPU path over it.

#ifndef TESTS_STAND_IN_MACHINE_H_
#define TESTS_STAND_IN_MACHINE_H_

#include <cstddef>
#include <string>

namespace keras_scan::stand_in {

inline constexpr int kGpus = 2;
inline constexpr int kHost = -1;  // In place of a GPU's number.

// What the driver's handles point to.
struct Context {
  int gpu;
};
struct Stream {
  int gpu;
};

Context* ContextOf(int gpu);

// This thread's, or null.
Context*& CurrentContext();
int CurrentGpu();

// The memory starts as zeros, which are thus the result of every kernel.
void* Allocate(size_t bytes, int gpu);
void Free(void* memory);
int GpuThatHolds(const void* address);

// Adds a line to those that StandInTakeEvents gives.
void Record(const std::string& event);
void RecordLaunch(const std::string& kernel, const void* stream);

}  // namespace keras_scan::stand_in

// The events since the last call, for tests/stand_in/events.py. Valid until the next call.
extern "C" const char* StandInTakeEvents();

extern "C" size_t StandInReservedBytes(int gpu);

#endif  // TESTS_STAND_IN_MACHINE_H_
