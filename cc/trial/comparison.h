// Runs one trial on the CPU and on a GPU.

#ifndef CC_TRIAL_COMPARISON_H_
#define CC_TRIAL_COMPARISON_H_

#include <optional>

#include "cc/kernels/devices.h"
#include "cc/kernels/trial.h"

namespace keras_scan::trial {

using cuda::Failure;

// Makes `gpu` the thread's current one.
std::optional<Failure> Compare(const Trial& trial, int gpu);

}  // namespace keras_scan::trial

#endif  // CC_TRIAL_COMPARISON_H_
