#include "gtest/gtest.h"
#include "tests/cc/run_op.h"
#include "tests/cc/scan_case.h"

namespace keras_scan {
namespace {

// Runs a selection, or its gradient, on small integers, whose sums round only as they are stored.
void ExpectCorrect(Random& random, bool gradient, DataType type, View view, const Reals& indices) {
  const DataType index_type = OneOf(random, {DataType::kInt32, DataType::kInt64});
  const int64_t count = indices.size(), channel_size = view.outer * view.inner;
  Reals input(channel_size * (gradient ? count : view.length));
  Reals expected(channel_size * (gradient ? view.length : count));
  for (Real& value : input) value = Below(random, 9) - 4;
  bool is_valid = true;
  for (int64_t k = 0; k < count; ++k) {
    const int64_t channel = indices[k] < 0 ? indices[k] + view.length : indices[k];
    is_valid &= channel >= 0 && channel < view.length;
    for (int64_t i = 0; i < view.outer * view.inner && channel >= 0 && channel < view.length; ++i) {
      const int64_t line = i / view.inner, within = i % view.inner;
      const int64_t x = (line * view.length + channel) * view.inner + within;
      const int64_t y = (line * count + k) * view.inner + within;
      expected[gradient ? x : y] += input[gradient ? y : x];
    }
  }

  const int skew = OneOf(random, {0, 0, 1});
  Array input_array(type, input, skew), result(type, expected.size(), 77, skew);
  Array index_array(index_type, indices), nothing(type, {});
  const ByName<Buffer> operands = {{"x", input_array.As({view.outer, view.length, view.inner})},
                                   {"dy", input_array.As({view.outer, count, view.inner})},
                                   {"indices", index_array.As({count})},
                                   {"channels", nothing.As({view.length, 0})}};
  const Error error = RunOp(gradient ? "SelectChannelsGrad" : "SelectChannels",
                            {{"axis", int64_t{1}}}, operands, {{"y", &result}, {"dx", &result}});
  const bool is_refused = !is_valid && device::kReportsBadIndices;
  ASSERT_EQ(error.has_value(), is_refused);
  ASSERT_TRUE(is_refused || result.values() == Rounded(type, expected))
      << "gradient " << gradient << ", type " << static_cast<int>(type) << ", [" << view.outer
      << ", " << view.length << ", " << view.inner << "], " << indices.size() << " indices";
}

TEST(Selection, MatchesPlainLoopsWithAnyIndices) {
  Random random(1);
  for (int i = 0; i < 1500; ++i) {
    device::Configure(i, i / 3);
    const bool gradient = Below(random, 2);
    const auto type = static_cast<DataType>(Below(random, gradient ? 4 : 6));
    View view{0, OneOf<int64_t>(random, {0, 1, 2, 3, 8, 16, 17, 70}),
              OneOf<int64_t>(random, {1, 1, 1, 2, 3, 8, 33})};
    view.outer = i % 30 == 0 ? 3 * device::kTileSizes[0] / (view.length + 1) / view.inner
                             : Below(random, 20);
    Reals indices(Below(random, std::min<int64_t>(view.length, 30) + 3));
    const bool may_overrun = view.length == 0 || Below(random, 10) == 0;
    const int64_t bound = view.length + may_overrun;
    for (size_t k = 0; k < indices.size(); ++k) {
      const bool repeats = i % 2;
      indices[k] = repeats || bound == 0 ? Below(random, 2 * bound) - bound : (k * 11 + i) % bound;
    }
    ASSERT_NO_FATAL_FAILURE(ExpectCorrect(random, gradient, type, view, indices));
  }
}

// Enough lines for a CPU to plan its shuffles, with channels in order, shuffled, few and repeated.
TEST(Selection, MatchesPlainLoopsOnManyShortLines) {
  Random random(3);
  for (int i = 0; i < 96; ++i) {
    device::Configure(i, i / 3);
    const bool gradient = Below(random, 2);
    View view{0, OneOf<int64_t>(random, {1, 3, 8, 17, 75}),
              OneOf<int64_t>(random, {1, 1, 2, 3, 9})};
    Reals indices;
    const int64_t one_in = OneOf<int64_t>(random, {1, 2, 2, 9});
    for (int64_t c = 0; c < view.length; ++c) {
      if (c == i % view.length || Below(random, one_in) == 0) indices.push_back(c);
    }
    if (i % 4 == 0) std::shuffle(indices.begin(), indices.end(), random);
    if (i % 5 == 0 && !gradient) indices.push_back(indices.front());
    view.outer = 3000 / (indices.size() * view.inner) + 40 + Below(random, 50);
    const auto type = static_cast<DataType>(Below(random, gradient ? 4 : 6));
    ASSERT_NO_FATAL_FAILURE(ExpectCorrect(random, gradient, type, view, indices));
  }
}

// Lists of every length, from thousands of uses of one channel to one use of each.
TEST(Selection, SumsTheGradientsOfManyRepeatedIndices) {
  Random random(2);
  for (int i = 0; i < 24; ++i) {
    device::Configure(i, i);
    const View view{1 + Below(random, 2), OneOf<int64_t>(random, {1, 3, 20, 1500}),
                    1 + Below(random, 3)};
    Reals indices(OneOf<int64_t>(random, {64, 128, 129, 1024, 1 + Below(random, 3000)}));
    const int64_t favourite = Below(random, view.length);
    for (Real& index : indices) {
      index = i % 2 && Below(random, 2) ? favourite : Below(random, view.length + (i % 3 == 0));
    }
    ASSERT_NO_FATAL_FAILURE(
        ExpectCorrect(random, true, static_cast<DataType>(i % 4), view, indices));
  }
}

}  // namespace
}  // namespace keras_scan
