// A binding that runs again as it is skips all but its steps. Whatever has changed must still show.
#include <gmock/gmock.h>

#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;

class RepeatedRun : public ::testing::Test {
 protected:
  RepeatedRun() {
    binding.bind_input("x", Tensor::borrow(x, {2}));
    binding.bind_output("y", Tensor::borrow(y, {2}));
    session.run(binding);
    session.run(binding);
  }

  const Session session{onnx_from_text("input x float32[N]  y = Neg(x)  return y")};
  Binding binding{session};
  std::vector<float> x{1, 2};
  std::vector<float> y{0, 0};
};

TEST_F(RepeatedRun, SeesNewElementsAndNewTensors) {
  x[1] = 5;
  session.run(binding);
  EXPECT_THAT(y, ElementsAre(-1, -5));
  binding.bind_input("x", floats({2}, {3, 4}));
  session.run(binding);
  EXPECT_THAT(y, ElementsAre(-3, -4));
  binding.bind_output("y", Tensor::borrow(x, {2}));
  session.run(binding);
  EXPECT_THAT(x, ElementsAre(-3, -4));
  binding.clear_inputs();
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"missing"}, [&] { session.run(binding); }));
}

TEST_F(RepeatedRun, IsNotMisledByRunsInBetween) {
  const Results other = session.run({{"x", floats({2}, {7, 8})}});
  x[0] = 3;
  session.run(binding);
  EXPECT_THAT(y, ElementsAre(-3, -2));
  EXPECT_THAT(values_of(other[0]), ElementsAre(-7, -8));
}

TEST_F(RepeatedRun, AsksItsSourcesAndMayBeCancelled) {
  EXPECT_TRUE(fails_with(ErrorCode::kCancelled, {},
                         [&] { session.run(binding, {.cancelled = [] { return true; }}); }));
  float next = 0;
  binding.bind_input_source("x", [&] { return floats({2}, {++next, 0}); });
  for (const float expected : {-1.0F, -2.0F, -3.0F}) {
    session.run(binding);
    EXPECT_EQ(y[0], expected);
  }
}

TEST_F(RepeatedRun, FollowsAnInputThatAnotherRunResizes) {
  const Tensor between = Tensor::empty(DType::kFloat32);
  Binding before(session);
  before.bind_output("y", between);
  before.bind_input("x", floats({2}, {5, 6}));
  session.run(before);
  binding.bind_input("x", between);
  session.run(binding);
  EXPECT_THAT(y, ElementsAre(5, 6));
  const Session twin(session.model());
  Binding elsewhere(twin);
  elsewhere.bind_output("y", between);
  elsewhere.bind_input("x", floats({1}, {9}));
  twin.run(elsewhere);
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"shape"}, [&] { session.run(binding); }));
}

}  // namespace
}  // namespace tiercel::testing
