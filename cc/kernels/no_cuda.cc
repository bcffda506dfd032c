// Linked in place of the .cu files, so that all other objects are the same with CUDA and without
// it.

#include "cc/kernels/devices.h"

namespace keras_scan::cuda {

bool IsBuilt() { return false; }

size_t WorkspaceBytes(const Call&) { return 0; }

constexpr char kNotBuilt[] = "keras-scan was built without CUDA.";

Error Launch(const Call&, void*, void*) { return kNotBuilt; }
Error CurrentGpu(int&) { return kNotBuilt; }
Error KindOf(int, std::string&) { return kNotBuilt; }
std::optional<Failure> RunFromHost(const Call&, int) { return {{Failure::kRefused, kNotBuilt}}; }

}  // namespace keras_scan::cuda
