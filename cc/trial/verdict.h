// Whether a family's kernels may run on a GPU. The first time that this is asked for a kind of GPU,
// the family's trials run there and on the CPU. That uses no framework, and keeps no memory.

#ifndef CC_TRIAL_VERDICT_H_
#define CC_TRIAL_VERDICT_H_

#include "cc/core/error.h"
#include "cc/core/op_spec.h"

namespace keras_scan::trial {

// The cause and the remedy, if the op's family fails its trials. `gpu` is CUDA's number.
Error Verdict(const OpSpec& spec, int gpu);

// The same for the thread's current GPU, as an error for an op that is about to be launched there.
Error VerdictOnLaunch(const OpSpec& spec);

}  // namespace keras_scan::trial

#endif  // CC_TRIAL_VERDICT_H_
