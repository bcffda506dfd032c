// The device under test: the CPU kernels, or the CUDA kernels over the emulator.

#ifndef TESTS_CC_DEVICE_H_
#define TESTS_CC_DEVICE_H_

#include <cstdint>

#include "cc/core/call.h"

namespace keras_scan::device {

// The contract's bound on a float32 running sum, relative to the running sum of magnitudes.
extern const double kSumPrecision;
// Elements in one task or tile of float32.
extern const int64_t kTileElements;
extern const bool kReportsBadIndices;

// `variant` chooses code that may round differently; `schedule` must never change a bit.
void Configure(int variant, int schedule);

// Runs with a workspace of exactly the size asked for, filled with rubbish.
Error Run(const Call& call);

}  // namespace keras_scan::device

#endif  // TESTS_CC_DEVICE_H_
