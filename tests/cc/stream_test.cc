// What a call puts on the stream. Each operation costs microseconds, however small the tensor.

#include "gtest/gtest.h"
#include "tests/cc/cell_case.h"
#include "tests/cc/scan_case.h"
#include "tests/emulator/emulator.h"

namespace keras_scan {
namespace {

// Of one integer sum, which runs no gradient.
int StreamOperations(View view, const Reals& row_splits = {}) {
  ScanCase scan;
  scan.type = DataType::kInt32;
  scan.view = view;
  scan.x = scan.dy = Reals(view.size(), 1);
  scan.source = row_splits.empty() ? Borders::kLines : Borders::kRowSplits;
  scan.borders = row_splits;
  const int before = emulator::StreamOperations();
  scan.ExpectCorrect();
  return emulator::StreamOperations() - before;
}

TEST(Stream, LinesThatFitATileAreOneLaunch) {
  EXPECT_EQ(StreamOperations({500, 64, 1}), 1);
  EXPECT_EQ(StreamOperations({8, 100, 64}), 1);
}

TEST(Stream, LongerLinesAlsoClearTheirLinks) { EXPECT_EQ(StreamOperations({2, 20'000, 1}), 2); }

TEST(Stream, RowsAreAlsoMarked) { EXPECT_EQ(StreamOperations({1, 20'000, 1}, {0, 7, 20'000}), 3); }

TEST(Stream, ACellsLoopIsOneLaunchAndSoIsItsGradient) {
  Random random(1);
  const CellCase cell(random, "lstm", 256, {9, 0, 4, 1, 2}, /*padding=*/3);
  const int before = emulator::StreamOperations();
  ASSERT_FALSE(cell.Run().empty());
  EXPECT_EQ(emulator::StreamOperations() - before, 2);
}

}  // namespace
}  // namespace keras_scan
