// The device under test: the CPU kernels, or the CUDA kernels over the emulator or on a GPU.

#ifndef TESTS_CC_DEVICE_H_
#define TESTS_CC_DEVICE_H_

#include <cstdint>
#include <vector>

#include "cc/core/call.h"

namespace keras_scan::device {

// The contract's bound on a float32 running sum, relative to the running sum of magnitudes.
extern const double kSumPrecision;
// Elements in one task or tile of float32, for each size that a pass may have. The largest is
// first.
extern const std::vector<int64_t> kTileSizes;
extern const bool kReportsBadIndices;

// `variant` chooses code that may round differently; `schedule` must never change a bit. With
// one of kTileSizes, the code is of those that have that size.
void Configure(int variant, int schedule, int64_t tile_size = 0);

size_t WorkspaceBytes(const Call& call);

// Runs with a workspace of exactly the size asked for, filled with rubbish.
Error Run(const Call& call);

}  // namespace keras_scan::device

#endif  // TESTS_CC_DEVICE_H_
