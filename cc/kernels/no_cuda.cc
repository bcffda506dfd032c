// Linked in place of cuda.cu, so that all other objects are the same with CUDA and without it.

#include "cc/kernels/devices.h"

namespace keras_scan::cuda {

bool IsBuilt() { return false; }

size_t WorkspaceBytes(const Call&) { return 0; }

Error Launch(const Call&, void*, void*) { return "keras-scan was built without CUDA."; }

}  // namespace keras_scan::cuda
