// A GPU that gives right results must not be refused at its first use.

#include <gtest/gtest.h>

#include "cc/kernels/specs.h"
#include "cc/trial/verdict.h"

namespace keras_scan {
namespace {

TEST(FirstUse, EveryFamilyPassesItsTrials) {
  for (const OpSpec& spec : AllSpecs()) EXPECT_EQ(trial::Verdict(spec, /*gpu=*/0), Error());
}

}  // namespace
}  // namespace keras_scan
