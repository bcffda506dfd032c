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
  scan.source = row_splits.empty() ? Boundaries::kLines : Boundaries::kRowSplits;
  scan.boundaries = row_splits;
  const int before = emulator::StreamOperations();
  scan.ExpectCorrect();
  return emulator::StreamOperations() - before;
}

TEST(Stream, LinesThatFitATileAreOneLaunch) {
  emulator::SetModel(emulator::kH100);
  EXPECT_EQ(StreamOperations({500, 64, 1}), 1);
  EXPECT_EQ(StreamOperations({8, 100, 64}), 1);
}

TEST(Stream, LongerLinesAlsoClearTheirTileStates) {
  EXPECT_EQ(StreamOperations({2, 20'000, 1}), 2);
}

TEST(Stream, RowsAreAlsoMarked) { EXPECT_EQ(StreamOperations({1, 20'000, 1}, {0, 7, 20'000}), 3); }

// Of an LSTM and its gradient.
int StreamOperations(int64_t units, const std::vector<int64_t>& lengths) {
  Random random(1);
  const CellCase cell(random, "lstm", units, lengths, /*padding=*/3);
  const int before = emulator::StreamOperations();
  EXPECT_FALSE(cell.Run().empty());
  return emulator::StreamOperations() - before;
}

TEST(Stream, ANarrowCellPacksItsWeightsAndThenLoopsInOneLaunchAndSoDoesItsGradient) {
  EXPECT_EQ(StreamOperations(60, {9, 0, 4, 1, 2}), 2 * 2);
}

TEST(Stream, AWideOneAlsoClearsItsSeatsAndRanksItsRows) {
  EXPECT_EQ(StreamOperations(129, {1}), 2 * 4);
  EXPECT_EQ(StreamOperations(129, {9, 0, 4, 1, 2}), 2 * 4);
}

}  // namespace
}  // namespace keras_scan
