// Linked in place of the trials where they cannot run: in a build without CUDA, whose launches all
// fail, and in tests that have no CPU kernels to compare with.

#include "cc/trial/verdict.h"

namespace keras_scan::trial {

Error Verdict(const OpSpec&, int) { return {}; }
Error VerdictOnLaunch(const OpSpec&) { return {}; }

}  // namespace keras_scan::trial
