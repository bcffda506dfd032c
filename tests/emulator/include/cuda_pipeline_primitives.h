#ifndef TESTS_EMULATOR_INCLUDE_CUDA_PIPELINE_PRIMITIVES_H_
#define TESTS_EMULATOR_INCLUDE_CUDA_PIPELINE_PRIMITIVES_H_

#include <cstddef>

#include "tests/emulator/emulator.h"

inline void __pipeline_memcpy_async(void* shared, const void* global, size_t bytes) {
  emulator::StartCopy(shared, global, bytes);
}
inline void __pipeline_commit() { emulator::CommitCopies(); }
inline void __pipeline_wait_prior(size_t batches_left) {
  if (batches_left == 0) emulator::AwaitCommittedCopies();
}

#endif  // TESTS_EMULATOR_INCLUDE_CUDA_PIPELINE_PRIMITIVES_H_
