// How a GPU's blocks share a matrix recurrence's gradient.

#include <vector>

#include "cc/cuda/tuning.h"
#include "cc/kernels/matrix/plan.h"
#include "cc/kernels/specs.h"
#include "gtest/gtest.h"

namespace keras_scan::matrix {
namespace {

TEST(MatrixPlan, EachTileOfMamba2sUsualHeadsHasABlock) {
  const auto array = [](std::vector<int64_t> shape, DataType type = DataType::kFloat32) {
    return Buffer{shape, {type, 4}};
  };
  constexpr int64_t kRows = 4, kSteps = 8192, kKeys = 128, kValues = 64;
  const OpSpec& spec = *FindSpec("MatrixRecurrenceGrad");
  for (const int64_t heads : {16, 24, 32, 48}) {
    const Buffer keys = array({kSteps, 1, kKeys}), values = array({kSteps, 1, heads, kValues});
    const Buffer state = array({kRows, 1, heads, kKeys, kValues});
    Call call(spec, spec.attributes);
    ASSERT_EQ(call.Bind({keys, keys, values, array({kSteps, 1, heads, 1}), state, values, state,
                         array({kRows + 1}, DataType::kInt32)}),
              std::nullopt);
    const Plan plan(MatrixCall(call), call,
                    {cuda::kEnoughMatrixTasks, cuda::kMaxMatrixBlocks, cuda::kStatePerCopied});
    EXPECT_EQ(plan.workers, kRows * heads * 2) << heads;  // A tile has 32 columns.
  }
}

}  // namespace
}  // namespace keras_scan::matrix
