#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "gtest/gtest.h"
#include "tests/cc/cell_case.h"

namespace keras_scan {
namespace {

constexpr const char* kCells[] = {"simple_rnn", "gru", "gru_reset_before", "lstm"};

std::vector<int64_t> Lengths(Random& random, int64_t rows, int64_t longest) {
  std::vector<int64_t> lengths(rows);
  for (int64_t& length : lengths) length = Below(random, longest + 1);
  return lengths;
}

TEST(Cell, MatchesPlainLoopsWithAnyRowsAndUnits) {
  Random random(1);
  for (int i = 0; i < 360; ++i) {
    device::Configure(i / 4, i / 12);
    const int64_t units = OneOf<int64_t>(random, {1, 2, 3, 7, 8, 16, 17, 24, 33, 48, 70});
    const auto lengths = Lengths(random, Below(random, 15), OneOf<int64_t>(random, {1, 3, 6}));
    const int64_t padding = OneOf<int64_t>(random, {0, 0, 5});
    ASSERT_NO_FATAL_FAILURE(
        CellCase(random, kCells[i % 4], units, lengths, padding).ExpectCorrect(random));
  }
}

// On a GPU, all but the first of these take the wide path.
TEST(Cell, MayBeWide) {
  Random random(2);
  for (int i = 0; i < 12; ++i) {
    device::Configure(i, i);
    CellCase wide(random, kCells[i % 4], i / 4 == 1 ? 300 : 256, {2, 0, 3, 1, 2});
    wide.type = i < 8 ? DataType::kFloat32 : DataType::kFloat64;
    ASSERT_NO_FATAL_FAILURE(wide.ExpectCorrect(random));
  }
}

// A GPU runs this many units by the wide path, and they end within a tile.
int64_t WideUnits(int cell) { return cell % 4 == 0 ? 259 : cell % 4 == 3 ? 129 : 150; }

TEST(Cell, AWideOneMayHaveOneRowOrEmptyOnesOrNone) {
  Random random(6);
  const std::vector<int64_t> batches[] = {{4}, {0, 0}, {}, {0, 1, 0, 3, 3}};
  for (int i = 0; i < 16; ++i) {
    device::Configure(i / 2, i);
    const int64_t padding = OneOf<int64_t>(random, {0, 3});
    ASSERT_NO_FATAL_FAILURE(CellCase(random, kCells[i % 4], WideUnits(i), batches[i / 4], padding)
                                .ExpectCorrect(random));
  }
}

// On a GPU with 40 multiprocessors, the rows at each time make tiles of another height.
CellCase WideOnManyRows(Random& random, int cell) {
  std::vector<int64_t> lengths;
  for (const auto& [count, length] : {std::pair{7, 0}, {120, 1}, {70, 2}, {50, 3}, {20, 4}}) {
    lengths.insert(lengths.end(), count, length);
  }
  std::shuffle(lengths.begin(), lengths.end(), random);
  return {random, kCells[cell], WideUnits(cell), lengths};
}

TEST(Cell, AWideOneMayHaveManyRows) {
  Random random(7);
  for (const int cell : {2, 3}) {
    device::Configure(1, cell);
    CellCase many = WideOnManyRows(random, cell);
    many.type = cell == 3 ? DataType::kFloat32 : DataType::kFloat64;
    ASSERT_NO_FATAL_FAILURE(many.ExpectCorrect(random));
  }
}

TEST(Cell, AWideOneGivesTheSameBitsOnEverySchedule) {
  Random random(8);
  for (const int cell : {2, 3}) {
    const CellCase wide(random, kCells[cell], WideUnits(cell),
                        Lengths(random, cell == 3 ? 90 : 5, 2));
    device::Configure(1, 1);  // On the emulator, one block at a time.
    const ByName<Reals> first = wide.Run();
    for (const int schedule : {0, 4}) {
      device::Configure(1, schedule);
      ASSERT_TRUE(wide.Run() == first) << kCells[cell];
    }
  }
}

// On a CPU, these are enough for several threads, and for rows to wait for a slot.
TEST(Cell, GivesTheSameBitsOnEverySchedule) {
  Random random(3);
  for (int i = 0; i < 4; ++i) {
    const CellCase many(random, kCells[i], i == 0 ? 90 : 50, Lengths(random, 130, 9));
    device::Configure(i, 1);
    ASSERT_NO_FATAL_FAILURE(many.ExpectCorrect(random));
    const ByName<Reals> first = many.Run();
    for (const int schedule : {0, 2}) {
      device::Configure(i, schedule);
      ASSERT_TRUE(many.Run() == first) << kCells[i];
    }
  }
}

// On a CPU, several threads share each of its products.
TEST(Cell, ASingleRowGivesTheSameBitsOnEverySchedule) {
  Random random(9);
  const CellCase single(random, "gru_reset_before", 213, {16});
  device::Configure(1, 1);
  const ByName<Reals> first = single.Run();
  device::Configure(1, 0);
  ASSERT_TRUE(single.Run() == first);
}

TEST(Cell, KeepsNaNInItsRow) {
  Random random(4);
  for (int i = 0; i < 14; ++i) {
    device::Configure(i, i);
    const int64_t units = i < 12 ? 5 : WideUnits(i);
    CellCase poisoned(random, kCells[i % 4], units, {3, 4, 2, 5});
    const ByName<Reals> clean = poisoned.Run();
    for (const int64_t step : {3, 6}) {
      for (int64_t gate = 0; gate < poisoned.gates; ++gate) {
        poisoned.projected[(step * poisoned.gates + gate) * units] =
            std::numeric_limits<Real>::quiet_NaN();
      }
    }
    const ByName<Reals> results = poisoned.Run();
    EXPECT_TRUE(std::isnan(results.at("y")[4 * units + 1]));
    for (const char* name : {"y", "d_projected", "previous"}) {
      const int64_t width = clean.at(name).size() / poisoned.steps;
      for (int64_t j = 0; j < poisoned.steps * width; ++j) {
        if (j / width >= 3 && j / width < 7) continue;
        ASSERT_EQ(results.at(name)[j], clean.at(name)[j]) << name;
      }
    }
  }
}

TEST(Cell, RefusesInvalidRowSplitsOrStaysInBounds) {
  Random random(5);
  for (const Reals& splits : {Reals{1, 3, 6}, {0, 9, 6}, {0, -4, 6}, {0, 3, 5}, {0, 3, 1e9}}) {
    for (const int64_t units : {int64_t{3}, WideUnits(3)}) {
      CellCase invalid(random, "lstm", units, {2, 4});
      invalid.splits = splits;
      EXPECT_EQ(invalid.Run().empty(), device::kReportsBadIndices);
    }
  }
}

}  // namespace
}  // namespace keras_scan
