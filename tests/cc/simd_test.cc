// A library that was built for another machine. This one has a target that no CPU can run.

#include "cc/cpu/simd.h"

#include "gtest/gtest.h"

namespace keras_scan::cpu {
namespace {

TEST(Simd, ACpuThatLacksEveryBuiltTargetIsToldWhatToDo) {
  EXPECT_TRUE(SupportedTargets().empty());
  EXPECT_FALSE(UseTarget(NameOf(Simd::kBaseline)));
  EXPECT_NE(CheckTargets().value().find("KERAS_SCAN_SIMD_TARGETS=all"), std::string::npos);
}

}  // namespace
}  // namespace keras_scan::cpu
