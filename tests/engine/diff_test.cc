// What `diff` makes of faults that no real kernel has. Python's tests cover the rest.
#include "tiercel/diff.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "support/model_text.h"
#include "tiercel/error.h"

namespace tiercel::testing {
namespace {

/// The node in the middle is wrong in its first `wrong_runs` runs. The first is the fast path's.
DiffReport diff_with_fault(int wrong_runs, const DiffOptions& options = {}) {
  const CustomOperator faulty{
      "", "Faulty",
      [](const NodeAttributes&, std::span<const TensorType> inputs) {
        return std::vector{inputs[0]};
      },
      [&](const NodeAttributes&, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
        std::ranges::copy(inputs[0].span<float>(), outputs[0].mutable_span<float>().begin());
        outputs[0].mutable_span<float>()[1] += wrong_runs-- > 0 ? 1 : 0;
      }};
  const Session session(
      onnx_from_text("input x float32[2]  a = Neg(x)  b = Faulty(a)  y = Neg(b)  return y"),
      {.threads = 1, .custom_operators = {faulty}});
  const std::vector<float> x{4, 2};
  return diff(session, {{"x", Tensor::borrow(x, {2})}}, options);
}

TEST(Diff, SaysWhenObservingHidesTheFault) {
  EXPECT_EQ(diff_with_fault(0).verdict, DiffVerdict::kAgree);
  const DiffReport report = diff_with_fault(1);
  EXPECT_EQ(report.verdict, DiffVerdict::kOnlyUnobserved);
  EXPECT_FALSE(report.agrees());
  EXPECT_FALSE(report.divergence.has_value());
  EXPECT_EQ(report.outputs.at(0).error, 0.25);
  EXPECT_THAT(report.outputs.at(0).position, ::testing::ElementsAre(1));
}

TEST(Diff, CanBeCancelled) {
  EXPECT_THAT([] { diff_with_fault(0, {.run = {.cancelled = [] { return true; }}}); },
              ::testing::Throws<Error>(::testing::Property(&Error::code, ErrorCode::kCancelled)));
}

}  // namespace
}  // namespace tiercel::testing
