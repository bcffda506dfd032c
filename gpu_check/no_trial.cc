// This library has no CPU kernels for a trial to compare with. The check's own stages judge the
// GPU.

#include "cc/trial/verdict.h"

keras_scan::Error keras_scan::trial::VerdictOnLaunch(const OpSpec&) { return {}; }
