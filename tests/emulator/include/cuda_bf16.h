#ifndef TESTS_EMULATOR_INCLUDE_CUDA_BF16_H_
#define TESTS_EMULATOR_INCLUDE_CUDA_BF16_H_

#include "tests/emulator/small_float.h"

inline uint16_t __ushort_as_bfloat16(uint16_t bits) { return bits; }
inline uint16_t __bfloat16_as_ushort(uint16_t bits) { return bits; }
inline float __bfloat162float(uint16_t bits) { return emulator::Brain::Decode(bits); }
inline uint16_t __float2bfloat16_rn(float value) { return emulator::Brain::Encode(value); }

#endif  // TESTS_EMULATOR_INCLUDE_CUDA_BF16_H_
