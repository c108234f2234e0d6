// A warm run with bound inputs and outputs allocates nothing.
#include "support/allocation_count.h"
#include "support/model_text.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

/// Binds the inputs, and for each output a tensor of the shape that they give it.
Binding bind_all(const Session& session, const std::vector<NamedValue>& inputs) {
  Binding binding(session);
  for (const auto& [name, value] : inputs) {
    binding.bind_input(name, value);
  }
  for (const auto& [name, value] : session.run(inputs)) {
    binding.bind_output(name, Tensor::zeros(value.tensor().dtype(), value.tensor().shape()));
  }
  return binding;
}

int64_t allocations_of_run(const Session& session, Binding& binding) {
  const int64_t before = allocation_count();
  session.run(binding);
  return allocation_count() - before;
}

TEST(Allocation, IsCounted) {
  const Session session(onnx_from_text("input x float32[1] y = Neg(x) return y"));
  Binding binding(session);
  binding.bind_input("x", floats({1}, {1}));
  session.run(binding);
  const Value held = binding.output("y");  // So the next result needs memory of its own.
  EXPECT_GT(allocations_of_run(session, binding), 0);
}

TEST(Allocation, NoneInAWarmBoundRunEvenWhenSizesAlternate) {
  for (const SessionOptions& options :
       {SessionOptions{.threads = 1},
        {.threads = 3},
        {.optimization = OptimizationLevel::kNone, .instruction_set = "portable"}}) {
    const Session session(onnx_from_text(kPictureNetwork), options);
    const auto inputs = random_inputs(session.model(), {{"N", 2}, {"H", 64}, {"W", 48}});
    Binding large = bind_all(session, inputs);
    Binding small =
        bind_all(session, random_inputs(session.model(), {{"N", 1}, {"H", 9}, {"W", 20}}));
    EXPECT_EQ(allocations_of_run(session, large), 0);
    EXPECT_EQ(allocations_of_run(session, large), 0);
    EXPECT_EQ(allocations_of_run(session, small), 0);
    EXPECT_TRUE(is_close(large.output("map").tensor(), session.run(inputs)["map"].tensor(), 0));
  }
}

TEST(Allocation, NoneForLoopsOrLateSizes) {
  const Session loop(onnx_from_text(kDoublingLoop));
  Binding looped = bind_all(
      loop, {{"x", floats({2}, {1, 2})}, {"trips", int64s({}, {5})}, {"limit", floats({}, {1e9})}});
  EXPECT_EQ(allocations_of_run(loop, looped), 0);

  const Session late(
      onnx_from_text("input x float32[3] at = NonZero(x) y = Gather(x, at) return y"));
  Binding picked = bind_all(late, {{"x", floats({3}, {1, 0, 2})}});
  EXPECT_EQ(allocations_of_run(late, picked), 0);
}

TEST(Allocation, NoneForALinkedStateAndForACacheOnlyWhenItIsFull) {
  const Session session(onnx_from_text(R"(
      input x float32[2,3,1,8] input sum float32[2,3,1,8]
      input keys float32[2,3,N,8] input values float32[2,3,N,8]
      y, more_keys, more_values = Attention(x, x, x, _, keys, values)
      next_sum = Add(sum, y)
      return next_sum, more_keys, more_values)"));
  const Tensor zeros = Tensor::zeros(DType::kFloat32, {2, 3, 1, 8});
  const Tensor past = Tensor::zeros(DType::kFloat32, {2, 3, 40, 8});
  Binding binding(session);
  binding.link("next_sum", "sum");
  binding.link("more_keys", "keys");
  binding.link("more_values", "values");
  binding.bind_input("x", zeros);
  binding.bind_input("sum", zeros);
  binding.bind_input("keys", past);
  binding.bind_input("values", past);
  session.run(binding);
  session.run(binding);
  int runs_that_allocate = 0;
  for (int token = 0; token < 400; ++token) {
    runs_that_allocate += allocations_of_run(session, binding) > 0 ? 1 : 0;
  }
  EXPECT_EQ(binding.output("more_keys").tensor().shape(), (Shape{2, 3, 442, 8}));
  EXPECT_EQ(runs_that_allocate, 1);
}

}  // namespace
}  // namespace tiercel::testing
