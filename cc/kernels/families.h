// The families of ops. Each has a folder here, and defines the functions below in its namespace.

#ifndef CC_KERNELS_FAMILIES_H_
#define CC_KERNELS_FAMILIES_H_

#include <cstddef>
#include <vector>

#include "cc/core/call.h"
#include "cc/core/op_spec.h"
#include "cc/kernels/trial.h"

#define KS_FOR_EACH_FAMILY(X) \
  X(cell) X(chain) X(convolution) X(ctc) X(gate) X(matrix) X(recurrence) X(scan) X(selection)

namespace keras_scan {

namespace cpu {
struct Threads;
}
namespace cuda {
class Stream;
}

// cc/kernels/devices.h says what a workspace and a launcher must hold to.
#define KS_DECLARE_FAMILY(family)                                                \
  namespace family {                                                             \
  std::vector<OpSpec> Specs();                                                   \
  std::vector<Trial> Trials();                                                   \
  size_t CpuWorkspaceBytes(const Call& call);                                    \
  void RunOnCpu(const Call& call, void* workspace, const cpu::Threads& threads); \
  size_t CudaWorkspaceBytes(const Call& call);                                   \
  void LaunchOnCuda(const Call& call, void* workspace, cuda::Stream& stream);    \
  }
KS_FOR_EACH_FAMILY(KS_DECLARE_FAMILY)

}  // namespace keras_scan

#endif  // CC_KERNELS_FAMILIES_H_
