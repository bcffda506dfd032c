// The trials of any op that runs the traversal.

#ifndef CC_KERNELS_SCAN_TRIALS_H_
#define CC_KERNELS_SCAN_TRIALS_H_

#include <vector>

#include "cc/kernels/trial.h"

namespace keras_scan::scan {

// A trial on rows that cross tiles, with states and with more channels than a tile has.
Trial OnRows(Trial trial);

// Adds that trial. Float32 has kernels for plain lines too, and stands for all types in the rest.
void AddLayouts(const Trial& trial, std::vector<Trial>& trials);

}  // namespace keras_scan::scan

#endif  // CC_KERNELS_SCAN_TRIALS_H_
