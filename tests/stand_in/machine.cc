#include "tests/stand_in/machine.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

namespace keras_scan::stand_in {
namespace {

struct Allocation {
  size_t bytes;
  int gpu;
};

struct State {
  std::mutex mutex;
  std::map<const char*, Allocation> allocations;
  std::string events, taken_events;
};

// Never destroyed: TensorFlow's threads outlive `main`.
State& state = *new State;

}  // namespace

Context* ContextOf(int gpu) {
  static Context contexts[kGpus] = {{0}, {1}};
  return &contexts[gpu];
}

Context*& CurrentContext() {
  thread_local Context* current = nullptr;
  return current;
}

int CurrentGpu() { return CurrentContext() ? CurrentContext()->gpu : kHost; }

void* Allocate(size_t bytes, int gpu) {
  bytes = std::max<size_t>(bytes, 1);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  const std::lock_guard lock(state.mutex);
  state.allocations[static_cast<char*>(memory)] = {bytes, gpu};
  return memory;
}

void Free(void* memory) {
  const std::lock_guard lock(state.mutex);
  if (const auto node = state.allocations.extract(static_cast<char*>(memory))) {
    munmap(memory, node.mapped().bytes);
  }
}

int GpuThatHolds(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  const std::lock_guard lock(state.mutex);
  const auto next = state.allocations.upper_bound(byte);
  if (next == state.allocations.begin()) return kHost;
  const auto& [start, allocation] = *std::prev(next);
  return byte < start + allocation.bytes ? allocation.gpu : kHost;
}

void Record(const std::string& event) {
  const std::lock_guard lock(state.mutex);
  state.events += event + "\n";
}

void RecordLaunch(const std::string& kernel, const void* stream) {
  Record("launch " + kernel + " " + std::to_string(CurrentGpu()) + " " +
         std::to_string(reinterpret_cast<uintptr_t>(stream)));
}

extern "C" const char* StandInTakeEvents() {
  const std::lock_guard lock(state.mutex);
  state.taken_events = std::exchange(state.events, "");
  return state.taken_events.c_str();
}

extern "C" size_t StandInReservedBytes(int gpu) {
  const std::lock_guard lock(state.mutex);
  size_t bytes = 0;
  for (const auto& [start, allocation] : state.allocations) {
    if (allocation.gpu == gpu) bytes += allocation.bytes;
  }
  return bytes;
}

}  // namespace keras_scan::stand_in
