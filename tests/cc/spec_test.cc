// Checks calls against a spec that no kernel has, with each kind of word and operand.

#include "cc/core/broadcast.h"
#include "cc/core/call.h"
#include "cc/core/segmented_axis.h"
#include "gtest/gtest.h"

namespace keras_scan {
namespace {

using Dimensions = std::vector<int64_t>;

const OpSpec kSpec =
    WithSegmentedAxis({"Test",
                       {{"x", kSteps},
                        {"state", "outer... rows? inner...", "fit x"},
                        {"kernel", "width width", "be square"}},
                       {{"y", "outer... width+1 inner..."}, {"final", "outer... rows? inner..."}},
                       {},
                       Types::kFloats});

// The shapes of the results, or the error.
std::string Infer(int64_t axis, std::vector<Shape> shapes, int64_t row_splits = 0) {
  Attributes attributes = kSpec.attributes;
  for (Attribute& attribute : attributes) {
    if (attribute.name == "axis") attribute.value = axis;
    if (attribute.name == "num_row_splits") attribute.value = row_splits;
  }
  std::vector<Buffer> operands;
  for (const Shape& shape : shapes) operands.push_back({shape});
  Call call(kSpec, attributes);
  if (Error error = call.BindShapes(operands)) return *error;
  return ToString(call.results()[0].shape) + " " + ToString(call.results()[1].shape);
}

TEST(Spec, OperandsFillInWhatOthersLeaveUnknown) {
  EXPECT_EQ(Infer(-2, {Dimensions{-1, 7, 3}, Dimensions{2, -1}, Dimensions{-1, 4}}),
            "[2, 5, 3] [2, 3]");
  EXPECT_EQ(Infer(0, {Dimensions{7}, {}, {}}), "[?] []");
  EXPECT_EQ(Infer(9, {{}, Dimensions{2, 3}, Dimensions{4, 4}}), "<unknown> <unknown>");
}

TEST(Spec, AnOptionalDimensionComesWithTheOperandThatHasIt) {
  EXPECT_EQ(Infer(0, {Dimensions{7, 3}, {}, {}, Dimensions{5}}, 1), "[?, 3] [4, 3]");
  EXPECT_EQ(Infer(0, {Dimensions{7, 3}, Dimensions{4, 3}, {}, {}}, 1), "[?, 3] [4, 3]");
  EXPECT_EQ(Infer(0, {Dimensions{7, 3}, Dimensions{5, 3}, {}, Dimensions{5}}, 1),
            "state must fit x, [4, 3]. Received: state.shape=[5, 3]");
}

TEST(Spec, AMisfitNamesItsRule) {
  EXPECT_EQ(Infer(0, {{}, {}, Dimensions{2, 3}}),
            "kernel must be square, [?, ?]. Received: kernel.shape=[2, 3]");
  EXPECT_EQ(Infer(1, {Dimensions{7}, {}, {}}),
            "axis must be in [-1, 1) for shape [7]. Received: axis=1");
  EXPECT_EQ(Infer(0, {{}, {}, {}, Dimensions{0}}, 1),
            "row_splits must be a non-empty vector, [?]. Received: row_splits.shape=[0]");
  EXPECT_EQ(Infer(0, {{}, {}, {}, {}, {}}, 2), "The op takes at most one row_splits. Received: 2");
  EXPECT_EQ(Infer(0, {{}, {}}), "The op's attributes do not describe its 2 operands.");
}

TEST(Broadcast, EveryElementFindsItsSourceAndBack) {
  const Dimensions to = {2, 3, 1, 5, 2};
  for (int kept = 0; kept < 32; ++kept) {
    Dimensions from = to;
    for (int d = 0; d < 5; ++d) from[d] = kept >> d & 1 ? to[d] : 1;
    const Broadcast broadcast = *Broadcast::Between(from, to);
    std::vector<int64_t> reads(broadcast.sources());
    for (int64_t offset = 0; offset < 60; ++offset) {
      int64_t source = 0;
      for (int64_t d = 0, span = 60; d < 5; ++d) {
        source = source * from[d] + offset / (span /= to[d]) % to[d] % from[d];
      }
      ASSERT_EQ(broadcast.RunAt(offset).source, source);
      for (int64_t from = 0; from <= reads[source]; ++from) {
        const Broadcast::Readers readers = broadcast.ReadersFrom(source, from);
        const int64_t later = reads[source] - from;
        ASSERT_GT(readers.count, 0);
        ASSERT_LE(from + readers.count, broadcast.repeats());
        ASSERT_TRUE(later >= readers.count || readers.offset + later * readers.stride == offset);
      }
      ++reads[source];
    }
  }
}

TEST(Broadcast, DividesOffsetsOfAnySize) {
  const int64_t width = (int64_t{1} << 31) + 11, rows = (int64_t{1} << 31) - 1;
  const Broadcast broadcast = *Broadcast::Between({rows, 1}, {rows, width});
  for (const int64_t row : {int64_t{1}, rows / 3, rows - 1}) {
    EXPECT_EQ(broadcast.RunAt(row * width).source, row);
    EXPECT_EQ(broadcast.RunAt(row * width - 1).source, row - 1);
  }
}

}  // namespace
}  // namespace keras_scan
