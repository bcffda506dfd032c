// Function attributes for code that is compiled for both the host and the device.

#ifndef CC_CORE_PORTABILITY_H_
#define CC_CORE_PORTABILITY_H_

#if defined(__CUDACC__)
#define KS_INLINE __host__ __device__ __forceinline__
#elif defined(KS_LET_COMPILER_INLINE)  // Sanitizer builds: inlining everything takes minutes.
#define KS_INLINE inline
#else
#define KS_INLINE inline __attribute__((always_inline))
#endif

// For code that both devices share, but that nvcc must not compile for the host.
#if defined(__CUDACC__)
#define KS_IN_KERNEL __device__ __forceinline__
#else
#define KS_IN_KERNEL KS_INLINE
#endif

// The same, for a long function that is called from several places.
#if defined(__CUDACC__)
#define KS_CALLED_IN_KERNEL KS_IN_KERNEL
#else
#define KS_CALLED_IN_KERNEL __attribute__((noinline))
#endif

#define KS_INLINE_LAMBDA __attribute__((always_inline))

// Unrolls a short loop fully, so that the array it indexes stays in registers.
#if defined(__CUDA_ARCH__)
#define KS_UNROLL _Pragma("unroll")
#define KS_UNROLL_BY(count) KS_PRAGMA(unroll count)
#elif defined(__CUDACC__) || defined(KS_LET_COMPILER_INLINE)
#define KS_UNROLL
#define KS_UNROLL_BY(count)
#else
#define KS_UNROLL _Pragma("GCC unroll 24")
#define KS_UNROLL_BY(count)
#endif
#define KS_NO_UNROLL KS_UNROLL_BY(1)
#define KS_PRAGMA(text) _Pragma(#text)

#endif  // CC_CORE_PORTABILITY_H_
