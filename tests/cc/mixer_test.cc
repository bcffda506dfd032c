#include "gtest/gtest.h"
#include "tests/cc/mixer_case.h"

namespace keras_scan {
namespace {

constexpr int kKinds = MixerCase::kKinds;

TEST(Mixer, MatchesPlainLoopsWithAnyRowsAndSizes) {
  Random random(1);
  for (int i = 0; i < 24 * kKinds; ++i) {
    device::Configure(i / kKinds, i);
    const auto size = [&](std::initializer_list<int64_t> options) {
      return OneOf(random, options);
    };
    std::vector<int64_t> lengths(Below(random, 4));
    for (int64_t& length : lengths) length = size({0, 1, 2, 8, 9});
    const MixerCase::Sizes sizes{size({1, 2}), size({1, 1, 2}), size({0, 1, 3, 16, 19}),
                                 size({0, 1, 7, 16, 35})};
    ASSERT_NO_FATAL_FAILURE(
        MixerCase(random, i, sizes, lengths, size({0, 0, 3})).ExpectCorrect(random));
  }
}

TEST(Mixer, RowsMayCrossCheckpoints) {
  Random random(2);
  for (int i = 0; i < 2 * kKinds; ++i) {
    device::Configure(i, i);
    ASSERT_NO_FATAL_FAILURE(
        MixerCase(random, i, {1, 1, 2, 3}, {129, 128, 0, 265}).ExpectCorrect(random));
  }
}

// On a GPU, these take several rounds of keys, and the larger do not fit in shared memory.
TEST(Mixer, MayHaveManyKeys) {
  Random random(3);
  for (int i = 0; i < 2 * kKinds; ++i) {
    device::Configure(i, i);
    ASSERT_NO_FATAL_FAILURE(
        MixerCase(random, i, {1, 1, i < kKinds ? 130 : 530, 3}, {3}).ExpectCorrect(random));
  }
}

// A GPU takes its chunks whole, 16 keys at a time, and single steps where a segment or a row ends.
TEST(Mixer, ASelectiveScanMayHaveAnyMultipleOfFourKeys) {
  Random random(7);
  for (int i = 0; i < 12; ++i) {
    device::Configure(i, i);
    const int64_t keys = i < 3 ? 64 : 4 * (i - 2), values = OneOf<int64_t>(random, {3, 32, 37});
    ASSERT_NO_FATAL_FAILURE(
        MixerCase(random, MixerCase::kSelective, {1, 1, keys, values}, {19, 0, i == 6 ? 140 : 8})
            .ExpectCorrect(random));
  }
}

// A GPU takes many steps at once wherever they are far from a boundary, if it has up to 4 taps.
TEST(Mixer, AConvolutionIsRightAtAnyDistanceFromABoundary) {
  Random random(8);
  for (int i = 0; i < 60; ++i) {
    device::Configure(i, i);
    const std::vector<int64_t> lengths{Below(random, 9), 17 + Below(random, 60), Below(random, 20)};
    ASSERT_NO_FATAL_FAILURE(
        MixerCase(random, MixerCase::kConvolution, {1, 1, i % 5, 3}, lengths, Below(random, 2))
            .ExpectCorrect(random));
  }
}

// Enough columns that their shares add to copies of the gradients.
MixerCase Wide(Random& random, int kind, int64_t length) {
  return {random, kind, {1, 2, kind == MixerCase::kConvolution ? 3 : 9, 270}, {length, 2}};
}

TEST(Mixer, AddsUpTheSharesOfItsTasks) {
  Random random(6);
  for (int i = 0; i < kKinds; ++i) {
    device::Configure(i, i);
    ASSERT_NO_FATAL_FAILURE(
        Wide(random, i, i == MixerCase::kConvolution ? 400 : 9).ExpectCorrect(random));
  }
}

TEST(Mixer, GivesTheSameBitsOnEverySchedule) {
  Random random(4);
  for (int i = 0; i < kKinds; ++i) {
    // A CPU needs more work to use threads, and a convolution to have parts.
    const int64_t length = i == MixerCase::kConvolution ? 400
                           : device::kReportsBadIndices ? 150
                                                        : 2;
    const MixerCase wide = Wide(random, i, length);
    device::Configure(i, 1);
    const ByName<Reals> first = wide.Run();
    for (const int schedule : {0, 2}) {
      device::Configure(i, schedule);
      ASSERT_TRUE(wide.Run() == first) << i;
    }
  }
}

TEST(Mixer, RefusesInvalidRowSplitsOrStaysInBounds) {
  Random random(5);
  for (int i = 0; i < kKinds; ++i) {
    for (const Reals& splits : {Reals{1, 3, 6}, {0, 9, 6}, {0, -4, 6}, {0, 3, 5}, {0, 3, 1e9}}) {
      MixerCase invalid(random, i, {1, 1, 2, 3}, {2, 4});
      invalid.splits = splits;
      EXPECT_EQ(invalid.Run().empty(), device::kReportsBadIndices);
    }
  }
}

TEST(Mixer, AGradientsWorkspaceIsATenthOfAllStatesAtMost) {
  for (const std::string op : {"MatrixRecurrenceGrad", "DeltaRuleGrad", "SelectiveScanGrad"}) {
    for (int choice = 0; choice < 3 * 3 * 32; ++choice) {
      const int64_t keys = 16 << choice % 3 * 3 / 2, values = 16 << choice / 3 % 3 * 3 / 2;
      const int bits = choice / 9;
      const bool has_heads = op != "SelectiveScanGrad";
      const int64_t rows = bits & 1 ? 8 : 1, groups = has_heads && bits & 2 ? 4 : 1;
      const int64_t heads = has_heads && bits & 4 ? 24 : 1, steps = 4096 * rows;
      const ByName<int64_t> sizes{{"steps", steps}, {"rows", rows}, {"groups", groups},
                                  {"heads", heads}, {"keys", keys}, {"values", values}};
      const OpSpec& spec = *FindSpec(op);
      Attributes attributes = spec.attributes;
      std::vector<Buffer> operands;
      for (const Operand& operand : spec.operands) {
        const bool is_low_rank = operand.count == "num_low_ranks" && bits & 8;
        if (is_low_rank) attributes[2].value = int64_t{1};
        if (operand.role == Role::kLiveLength || !(operand.count.empty() || is_low_rank)) continue;
        std::vector<int64_t> shape;
        for (const Word& word : operand.shape.words) {
          shape.push_back(sizes.at(word.name) + (word.kind == Word::kOneLarger));
        }
        if (operand.broadcasts && bits & 16) shape.back() = 1;
        operands.push_back(
            {shape, {operand.role == Role::kData ? DataType::kFloat32 : DataType::kInt32, 4}});
      }
      Call call(spec, attributes);
      ASSERT_EQ(call.Bind(operands), std::nullopt);
      EXPECT_LE(device::WorkspaceBytes(call), 4u * steps * groups * heads * keys * values / 10)
          << op << choice;
    }
  }
}

}  // namespace
}  // namespace keras_scan
