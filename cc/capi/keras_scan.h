// The C interface of the kernels' library. A framework's binding plans a call, allocates what the
// plan asks for, and runs it.
//
// The library and its bindings are built and shipped together, so this may change with any release.

#ifndef CC_CAPI_KERAS_SCAN_H_
#define CC_CAPI_KERAS_SCAN_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// A message for the user, or null on success. It lasts until the thread's next call of the library.
typedef const char* KerasScanError;

// Every op's spec, as a JSON list. cc/core/op_spec.h explains the fields.
const char* KerasScanSpecs(void);

// Planning

typedef enum {
  kKerasScanFloat16,
  kKerasScanBFloat16,
  kKerasScanFloat32,
  kKerasScanFloat64,
  kKerasScanComplex64,
  kKerasScanComplex128,
  kKerasScanInt32,
  kKerasScanInt64,
  kKerasScanOtherType,  // Which kernels can only move.
} KerasScanType;

// It is dense, in row-major order.
typedef struct {
  KerasScanType type;
  int element_bytes;
  int rank;
  const int64_t* sizes;
} KerasScanOperand;

typedef struct {
  int typed_like;  // The operand whose type it has, or -1 for int64.
  int may_reuse;   // An operand whose buffer it may take over, or -1.
  int rank;
  const int64_t* sizes;
} KerasScanResult;

typedef struct {
  const char* name;
  const char* text;  // Null unless the value is a string.
  int64_t number;    // A flag is 0 or 1.
} KerasScanAttribute;

typedef struct {
  int result_count;
  const KerasScanResult* results;
} KerasScanPlan;

// Checks a call against the op's spec. Attributes that are not given keep their defaults. On
// success, the caller must free the plan, which keeps none of the arguments.
KerasScanError KerasScanMakePlan(const char* op, const KerasScanAttribute* attributes,
                                 int attribute_count, const KerasScanOperand* operands,
                                 int operand_count, KerasScanPlan** plan);
void KerasScanFreePlan(KerasScanPlan* plan);

// Running
//
// `buffers` has the operands' and then the results'. The workspace is aligned to 16 bytes, and may
// hold anything. A plan serves one run at a time.

// A pool of `count` threads. The caller's thread works too, and may be one of them.
typedef struct {
  int count;
  void* pool;
  void (*schedule)(void* pool, void (*task)(void* argument), void* argument);
} KerasScanThreads;

size_t KerasScanCpuWorkspaceBytes(const KerasScanPlan* plan);

// Fails, before writing anything, on invalid row splits or indices.
KerasScanError KerasScanRunOnCpu(KerasScanPlan* plan, void* const* buffers, void* workspace,
                                 const KerasScanThreads* threads);

// Makes no CUDA call.
size_t KerasScanCudaWorkspaceBytes(const KerasScanPlan* plan);

// Enqueues the call on `stream`, a cudaStream_t of the thread's current GPU, which holds every
// buffer. It fails where KerasScanProbeGpu would, and waits only for that probe.
// Invalid row splits give unspecified values and invalid indices give zeros, both within bounds.
KerasScanError KerasScanLaunchOnCuda(KerasScanPlan* plan, void* const* buffers, void* workspace,
                                     void* stream);

// Probing

// False in a library without CUDA, where every launch fails.
bool KerasScanHasCuda(void);

// Whether the op's family gives the CPU's results on the GPU that CUDA numbers so. The trials run
// once for each family and kind of GPU. Ask only a library that has CUDA.
KerasScanError KerasScanProbeGpu(const char* op, int gpu);

// Whether this CPU can run any of the library's SIMD targets.
KerasScanError KerasScanProbeCpu(void);

// The names of those that it can run, best first, and then null.
const char* KerasScanSimdTarget(unsigned index);
const char* KerasScanCurrentSimdTarget(void);

// Makes every later run use one of them. An empty name undoes that.
bool KerasScanUseSimdTarget(const char* name);

#ifdef __cplusplus
}
#endif

#endif  // CC_CAPI_KERAS_SCAN_H_
