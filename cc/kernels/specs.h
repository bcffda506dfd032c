// The spec of every op.

#ifndef CC_KERNELS_SPECS_H_
#define CC_KERNELS_SPECS_H_

#include <string_view>
#include <vector>

#include "cc/core/op_spec.h"

namespace keras_scan {

const std::vector<OpSpec>& AllSpecs();

// Null if there is no such op.
const OpSpec* FindSpec(std::string_view name);

// The place in KS_FOR_EACH_FAMILY of the family that one of those specs belongs to.
int FamilyOf(const OpSpec& spec);

}  // namespace keras_scan

#endif  // CC_KERNELS_SPECS_H_
