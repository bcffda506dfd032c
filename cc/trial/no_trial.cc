// Linked in place of the trials where there are no CPU kernels to compare with: in the GPU check,
// and over the emulator. Their own tests judge the results.

#include "cc/trial/verdict.h"

namespace keras_scan::trial {

Error Verdict(const OpSpec&, int) { return {}; }
Error VerdictOnLaunch(const OpSpec&) { return {}; }

}  // namespace keras_scan::trial
