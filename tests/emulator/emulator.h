// Runs unchanged CUDA kernels on the CPU, in an order drawn from a seed.
//
// A CUDA thread is a fiber. A resident block is an operating-system thread, so that its shared
// memory is thread-local. Only one fiber runs at a time. Sanitizers are told of the orderings that
// CUDA promises and of no others. This shows nothing about speed, streams or memory spaces.

#ifndef TESTS_EMULATOR_EMULATOR_H_
#define TESTS_EMULATOR_EMULATOR_H_

#include <cstddef>
#include <cstdint>

namespace emulator {

inline constexpr int kMaxResidentBlocks = 12;

void SetSchedule(uint64_t seed, int resident_blocks);

// Runs run(closure) as each thread of a grid. Returns false if CUDA would refuse its size.
bool Launch(unsigned blocks, unsigned threads, void (*run)(const void*), const void* closure);

void Memset(void* memory, int value, size_t bytes);

// How many launches and memsets there have been.
int StreamOperations();

// The rest is for kernels. Operations on a warp need all of its threads.
struct Index {
  unsigned x;
};
unsigned ThreadInBlock();
unsigned BlockInGrid();

bool SyncBlock(bool vote);  // Returns whether any thread voted.
uint64_t Shuffle(unsigned mask, uint64_t value, int source);
unsigned Ballot(unsigned mask, bool vote);
void LetOthersRun();

// A copy happens as late as it may: when its thread waits for it.
void StartCopy(void* to, const void* from, size_t bytes);
void CommitCopies();
void AwaitCommittedCopies();

}  // namespace emulator

#endif  // TESTS_EMULATOR_EMULATOR_H_
