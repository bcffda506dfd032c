#ifndef TESTS_EMULATOR_INCLUDE_CUDA_FP16_H_
#define TESTS_EMULATOR_INCLUDE_CUDA_FP16_H_

#include "tests/emulator/small_float.h"

inline uint16_t __ushort_as_half(uint16_t bits) { return bits; }
inline uint16_t __half_as_ushort(uint16_t bits) { return bits; }
inline float __half2float(uint16_t bits) { return emulator::Half::Decode(bits); }
inline uint16_t __float2half_rn(float value) { return emulator::Half::Encode(value); }

#endif  // TESTS_EMULATOR_INCLUDE_CUDA_FP16_H_
