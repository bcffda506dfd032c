#include <cmath>
#include <cstdlib>
#include <numeric>

#include "gtest/gtest.h"
#include "tests/cc/device.h"
#include "tests/cc/scan_case.h"

namespace keras_scan {
namespace {

constexpr int kSchedules = 20;

int64_t Tile() { return device::kTileSizes[0]; }

// Every combiner with every type that it takes.
template <class Visitor>
void ForEachScan(Visitor visit) {
  for (int c = 0; c <= static_cast<int>(CombinerKind::kRecurrence); ++c) {
    for (int t = 0; t < static_cast<int>(DataType::kOther); ++t) {
      const auto combiner = static_cast<CombinerKind>(c);
      const auto type = static_cast<DataType>(t);
      if (IsFloating(type) || combiner <= CombinerKind::kMin) visit(combiner, type);
    }
  }
}

// KS_TEST_SEED draws other cases, for a longer search.
Random Seeded(int number) {
  const char* seed = std::getenv("KS_TEST_SEED");
  return Random(1000 * (seed ? std::atoi(seed) : 0) + number);
}

View DrawView(Random& random, int64_t elements) {
  const int64_t inner = OneOf<int64_t>(random, {1, 1, 1, 2, 3, 4, 5, 8, 16, 17, 40, 130, 1100});
  const int64_t steps = std::max<int64_t>(elements / inner, 2);
  const int64_t outer = std::min(OneOf<int64_t>(random, {1, 1, 2, 9, steps / 3 + 1}), steps);
  return {outer, std::max<int64_t>(steps / outer + Below(random, 3) - 1, 1), inner};
}

class EachSchedule : public testing::TestWithParam<int> {};

TEST_P(EachSchedule, EveryScanAndGradientMatchesPlainLoops) {
  Random random = Seeded(GetParam());
  ForEachScan([&](CombinerKind combiner, DataType type) {
    device::Configure(Below(random, 6), GetParam());
    for (const int64_t elements :
         {Below(random, 200), OneOf(random, {Tile() / 2, Tile(), 3 * Tile()})}) {
      ScanCase::DrawWithOptions(random, combiner, type, DrawView(random, elements)).ExpectCorrect();
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Seeds, EachSchedule, testing::Range(0, kSchedules));

// 75 tiles reach the third level of the GPU's look-back tree.
TEST(Scan, CarriesCrossManyTiles) {
  Random random = Seeded(100);
  for (int c = 0; c <= static_cast<int>(CombinerKind::kRecurrence); ++c) {
    for (const int64_t inner : {1, 4, 48}) {
      device::Configure(c, c + inner);
      const View view{1, std::min<int64_t>(75 * Tile(), 600'000) / inner + 1, inner};
      ScanCase scan =
          ScanCase::DrawWithOptions(random, static_cast<CombinerKind>(c), DataType::kFloat32, view);
      scan.DropBoundaries();
      scan.ExpectCorrect();
    }
  }
}

// A tile's channels share warps in another way for each width, and wide steps are cut into strips.
TEST(Scan, CarriesCrossTilesOfEveryWidth) {
  Random random = Seeded(104);
  for (int64_t inner = 1; inner < 300; inner += inner < 70 ? 1 : 19) {
    device::Configure(inner, inner);
    const auto combiner = static_cast<CombinerKind>(inner % 6);
    const auto type = static_cast<DataType>(Below(random, 4));
    const View view{1, 3 * std::min<int64_t>(Tile(), 8192) / std::min<int64_t>(inner, 64), inner};
    ScanCase::DrawWithOptions(random, combiner, type, view).ExpectCorrect();
  }
}

void ExpectCorrectWithABoundaryNear(Random& random, CombinerKind combiner, int64_t tile,
                                    int64_t inner) {
  const int64_t edge = tile / inner, length = 2 * edge;
  for (int offset = -3; offset <= 3; ++offset) {
    for (int flags = 0; flags < 8; ++flags) {
      device::Configure(flags + offset + 3, flags, tile);
      ScanCase scan = ScanCase::Draw(random, combiner, DataType::kFloat32, {1, length, inner});
      scan.live_length.reset();
      scan.in_place = false;
      scan.reverse = flags & 1;
      scan.exclusive = flags & 2 && combiner == CombinerKind::kProduct;
      scan.source = flags & 4 ? Boundaries::kRowSplits : Boundaries::kSegmentIds;
      scan.boundaries = {0, Real(edge + offset), Real(length)};
      if (scan.source == Boundaries::kSegmentIds) {
        scan.boundaries.assign(edge + offset, 0);
        scan.boundaries.resize(length, 1);
      }
      if (!scan.initial.empty()) scan.initial.assign(inner * (flags & 4 ? 2 : 1), 0.5);
      scan.ExpectCorrect();
    }
  }
}

TEST(Scan, BoundariesMayStandAnywhereAroundTheEndOfATile) {
  Random random = Seeded(101);
  for (const auto combiner : {CombinerKind::kProduct, CombinerKind::kRecurrence}) {
    for (const int64_t tile : device::kTileSizes) {
      for (const int64_t inner : {1, 32})
        ExpectCorrectWithABoundaryNear(random, combiner, tile, inner);
    }
  }
}

// A CPU has loops for lone boundaries and for crowded ones, and goes from one to the other.
TEST(Scan, ShortRowsAndLongOnesMayAlternate) {
  Random random = Seeded(110);
  for (int c = 0; c <= static_cast<int>(CombinerKind::kRecurrence); ++c) {
    for (const int64_t inner : {1, 1, 3, 16, 20, 36}) {
      for (int flags = 0; flags < 6; ++flags) {
        Reals splits{0};
        while (splits.back() < (inner == 1 ? 3000 : 400)) {
          splits.push_back(splits.back() + Below(random, OneOf<int64_t>(random, {3, 9, 45, 300})));
        }
        device::Configure(flags, c);
        const View view{1, static_cast<int64_t>(splits.back()), inner};
        ScanCase scan =
            ScanCase::Draw(random, static_cast<CombinerKind>(c), DataType::kFloat32, view);
        scan.live_length.reset();
        scan.initial.clear();
        scan.reverse = flags & 1;
        scan.source = Boundaries::kRowSplits;
        scan.boundaries = splits;
        scan.ExpectCorrect();
      }
    }
  }
}

// A CPU takes a shorter way where no channel has a new maximum.
TEST(Scan, ALogSumExpHasTheSameValuesWhateverTheChannelsBesideIt) {
  Random random = Seeded(111);
  for (const auto type : {DataType::kFloat32, DataType::kFloat64}) {
    for (const int64_t inner : {2, 3, 4}) {
      for (int target = 0; target < 3; ++target) {
        device::Configure(target, 0);
        ScanCase scan = ScanCase::Draw(random, CombinerKind::kLogSumExp, type, {1, 1500, inner});
        scan.DropBoundaries();
        scan.initial.clear();
        scan.reverse = false;
        const ScanResults beside_noise = scan.Run();
        for (int64_t step = 0; step < scan.view.length; ++step) scan.x[step * inner] = step;
        scan.ExpectCorrect();
        const ScanResults beside_ramp = scan.Run();
        for (int64_t i = inner + 1; i < scan.view.size(); i += inner) {
          ASSERT_EQ(beside_ramp.y[i], beside_noise.y[i]) << scan.Describe() << " at " << i;
          ASSERT_EQ(beside_ramp.dx[i], beside_noise.dx[i]) << scan.Describe() << " at " << i;
        }
      }
    }
  }
}

// Each way to broadcast [outer, length, inner], with sums that span tasks and copies.
TEST(Scan, GradientsOfBroadcastGatesAreRightAndRepeatable) {
  Random random = Seeded(107);
  for (int kept = 0; kept < 7; ++kept) {
    for (const int64_t inner : {3, 40}) {
      const View view{3, std::min<int64_t>(3 * Tile(), 30'000) / inner + 1, inner};
      ScanCase scan = ScanCase::Draw(random, CombinerKind::kRecurrence, DataType::kFloat32, view);
      scan.gate_view = {kept & 4 ? view.outer : 1, kept & 2 ? view.length : 1,
                        kept & 1 ? inner : 1};
      scan.gates.resize(scan.gate_view->size());
      for (Real& gate : scan.gates) gate /= 2;
      device::Configure(kept, 0);
      scan.ExpectCorrect();
      const Reals first = scan.Run().d_gates;
      device::Configure(kept, 2);
      ASSERT_TRUE(scan.Run().d_gates == first) << scan.Describe();
    }
  }
}

TEST(Scan, SumAndRecurrenceHaveTheSameBitsOnEverySchedule) {
  Random random = Seeded(102);
  for (const auto combiner : {CombinerKind::kSum, CombinerKind::kRecurrence}) {
    for (const int64_t inner : {1, 4, 40}) {
      const View view{1, std::min<int64_t>(11 * Tile(), 120'000) / inner, inner};
      ScanCase scan = ScanCase::Draw(random, combiner, DataType::kFloat32, view);
      scan.DropBoundaries();
      device::Configure(0, 0);
      const ScanResults first = scan.Run();
      for (int schedule = 1; schedule < kSchedules; ++schedule) {
        device::Configure(0, schedule);
        const ScanResults again = scan.Run();
        ASSERT_TRUE(again.y == first.y && again.dx == first.dx && again.d_gates == first.d_gates)
            << scan.Describe();
      }
    }
  }
}

// A CPU shares out the channels of one wide line by the number of its threads.
TEST(Scan, AWideLineHasTheSameBitsOnEverySchedule) {
  Random random = Seeded(108);
  for (int c = 0; c <= static_cast<int>(CombinerKind::kRecurrence); ++c) {
    const View view{1, 150, 260 + Below(random, 40)};
    const ScanCase scan =
        ScanCase::DrawWithOptions(random, static_cast<CombinerKind>(c), DataType::kFloat32, view);
    device::Configure(c, 0);
    const ScanResults first = scan.Run();
    device::Configure(c, 2);
    scan.ExpectCorrect();
    const ScanResults again = scan.Run();
    if (scan.live_length) continue;  // Padding may hold anything.
    ASSERT_TRUE(again.y == first.y && again.dx == first.dx) << scan.Describe();
  }
}

// Float32 has loops of its own for each narrow width, and on a GPU for plain lines. Each line is
// as short as a vector, or longer than a tile.
TEST(Scan, PlainFloat32LinesAreRightInBothDirections) {
  Random random = Seeded(109);
  for (int c = 0; c <= static_cast<int>(CombinerKind::kRecurrence); ++c) {
    for (int i = 0; i < 12; ++i) {
      device::Configure(i / 2, i);
      const int64_t inner = i < 8 ? 1 : OneOf<int64_t>(random, {2, 3, 4, 5, 8});
      const int64_t length =
          i / 4 == 0 ? 1 + Below(random, 70) : 2 * Tile() / inner + Below(random, 99);
      const View view{1 + Tile() / length / inner, length, inner};
      ScanCase scan =
          ScanCase::Draw(random, static_cast<CombinerKind>(c), DataType::kFloat32, view);
      scan.DropBoundaries();
      scan.initial.clear();
      scan.exclusive = false;
      scan.reverse = i % 2;
      scan.ExpectCorrect();
    }
  }
}

// Carries in float32 are off by 1e-5 and more at these lengths.
TEST(Scan, ALongRunOfTenthsKeepsThePrecisionBound) {
  for (const View view :
       {View{1, 2'000'000, 1}, {1, 400'000, 4}, {1, 60'000, 33}, {9, 100'000, 1}}) {
    ScanCase scan;
    scan.view = view;
    scan.x = scan.dy = Reals(view.size(), 0.1f);
    const ScanResults results = scan.Run();
    for (int64_t i = 0; i < view.size(); ++i) {
      const int64_t position = i / view.inner % view.length;
      const Real sum = (position + 1) * Real(0.1f), rest = (view.length - position) * Real(0.1f);
      ASSERT_LE(std::abs(results.y[i] - sum), device::kSumPrecision * sum) << i;
      ASSERT_LE(std::abs(results.dx[i] - rest), device::kSumPrecision * rest) << i;
    }
  }
}

// The worst case for float32: after the 1, every addition loses all of its term.
TEST(Scan, TermsOfHalfAUnitKeepThePrecisionBound) {
  constexpr Real kHalfUnit = 0x1p-24L;
  for (const int64_t start : {0, 1, 15, 30, 31}) {
    ScanCase scan;
    scan.view = {1, 3 * Tile(), 1};
    scan.x = scan.dy = Reals(scan.view.size(), kHalfUnit);
    scan.x[start] = 1;
    const Reals sums = scan.Run().y;
    for (int64_t i = start; i < scan.view.size(); ++i) {
      const Real sum = 1 + i * kHalfUnit;
      ASSERT_LE(std::abs(sums[i] - sum), device::kSumPrecision * sum) << start << ", " << i;
    }
  }
}

// Zeros, then factors whose product overflows within a vector, a run or a tile. A plain loop gives
// zeros throughout, but NaN after a factor that is itself infinite.
TEST(Scan, AZeroOutlastsFactorsWhoseProductOverflows) {
  Random random = Seeded(105);
  for (int i = 0; i < 96; ++i) {
    device::Configure(i / 8, i);
    const bool recurs = i % 2, meets_infinity = i % 3 == 0;
    ScanCase scan;
    scan.combiner = recurs ? CombinerKind::kRecurrence : CombinerKind::kProduct;
    scan.type = static_cast<DataType>(i / 2 % 4);
    const int64_t inner = OneOf<int64_t>(random, {1, 2, 3, 40});
    scan.view = {1, OneOf<int64_t>(random, {20, 3 * Tile() / inner + 300}), inner};
    const Real largest = scan.type == DataType::kFloat16   ? 6e4
                         : scan.type == DataType::kFloat64 ? 1e300
                                                           : 1e38;
    Reals factors(scan.view.size(), OneOf<Real>(random, {1.25, -100, largest}));
    const int64_t infinite_step = 1 + Below(random, scan.view.length - 1);
    if (meets_infinity) std::fill_n(factors.begin() + infinite_step * inner, inner, INFINITY);
    std::fill_n(factors.begin(), inner, 0);
    scan.x = scan.dy = Reals(factors.size(), 0);
    (recurs ? scan.gates : scan.x) = factors;

    const ScanResults results = scan.Run();
    for (int64_t e = 0; e < scan.view.size(); ++e) {
      const bool is_nan = meets_infinity && e / inner >= infinite_step;
      ASSERT_TRUE(is_nan ? std::isnan(results.y[e]) : results.y[e] == 0)
          << scan.Describe() << ": " << e;
      ASSERT_TRUE(meets_infinity || results.dx[e] == 0) << scan.Describe() << ": " << e;
    }
  }
}

TEST(Scan, EveryTypeReadsInfinityAndNaN) {
  for (int i = 0; i < 24; ++i) {
    device::Configure(i / 4, i);
    ScanCase scan;
    scan.combiner = CombinerKind::kProduct;
    scan.type = static_cast<DataType>(i % 4);
    scan.view = {1, 2, 3};
    scan.x = scan.dy = {INFINITY, -INFINITY, NAN, 0.25, 0.25, 0.25};
    const Reals y = scan.Run().y;
    EXPECT_TRUE(y[3] == INFINITY && y[4] == -INFINITY && std::isnan(y[5])) << scan.Describe();
  }
}

TEST(Scan, ASumOfProbabilitiesNeverDecreases) {
  Random random = Seeded(106);
  for (int i = 0; i < 24; ++i) {
    device::Configure(i, i);
    ScanCase scan;
    scan.view = {2, 10'000, OneOf<int64_t>(random, {1, 1, 2, 5})};
    scan.x = scan.dy = Reals(scan.view.size());
    std::normal_distribution<double> logits(0, 1 + i % 6 * 2);
    for (Real& x : scan.x) x = Below(random, 3) ? std::exp(logits(random)) : 0;
    const Reals sums = scan.Run().y;
    for (int64_t e = 0; e < scan.view.size(); ++e) {
      if (e / scan.view.inner % scan.view.length == 0) continue;
      ASSERT_GE(sums[e], sums[e - scan.view.inner]) << scan.Describe() << ": " << e;
    }
  }
}

// A CPU checks them in blocks, on several threads.
TEST(Scan, OneFaultAmongManyRowSplitsIsFound) {
  if (!device::kReportsBadIndices) return;
  constexpr int64_t kRows = 70'000;
  for (const int64_t fault : {1, 32'767, 32'768, 32'769, 65'536, 65'537, 69'999}) {
    for (const Real split : {Real(fault - 2), -Real(INFINITY), Real(INFINITY)}) {
      device::Configure(fault, fault);
      ScanCase scan;
      scan.type = DataType::kInt32;
      scan.index_type = fault % 2 ? DataType::kInt32 : DataType::kInt64;
      scan.view = {1, kRows, 1};
      scan.x = Reals(kRows, 1);
      scan.source = Boundaries::kRowSplits;
      scan.boundaries.resize(kRows + 1);
      std::iota(scan.boundaries.begin(), scan.boundaries.end(), 0);
      scan.boundaries[fault] = split;
      scan.Run(/*must_be_refused=*/true);
    }
  }
}

// The sanitizers judge the bounds.
TEST(Scan, InvalidRowSplitsAreRefusedOrStayInBounds) {
  Random random = Seeded(103);
  for (int i = 0; i < 200; ++i) {
    device::Configure(i, i);
    const View view = DrawView(random, Below(random, 5000));
    Reals splits(1 + Below(random, 6));
    for (Real& split : splits) {
      split =
          OneOf<Real>(random, {0, -1, -INFINITY, INFINITY, Real(Below(random, 2 * view.length))});
    }
    splits.back() = view.length + OneOf(random, {-1, 1, 1 << 30});
    ScanCase scan;
    scan.combiner = CombinerKind::kRecurrence;
    scan.view = view;
    scan.reverse = Below(random, 2);
    scan.source = Boundaries::kRowSplits;
    scan.boundaries = splits;
    scan.x = scan.gates = scan.dy = Reals(view.size(), 1);
    if (i % 3 == 1) scan.gate_view = {1, 1, 1}, scan.gates = {1};
    if (i % 3 == 2) {
      scan.combiner = CombinerKind::kMax;
      scan.has_indices = true;
      scan.exclusive = i % 2;
    }
    scan.initial = Reals(view.outer * (splits.size() - 1) * view.inner, 1);
    scan.Run(/*must_be_refused=*/device::kReportsBadIndices);
  }
}

}  // namespace
}  // namespace keras_scan
