// Asynchronous runs, cancellation, and asking for intermediate values.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;

// The body has no steps of its own, and goes on for as long as `go` is true.
constexpr std::string_view kEndless = R"(
    input go bool[]  input x float32[1]
    y = Loop(_, go, x) body={ input i int64[]  input c bool[]  input s float32[1]  return c, s }
    return y)";

/// Counts how often a run asks, and so shows that it is under way.
class Switch {
 public:
  RunOptions options() {
    return {.cancelled = [this] {
      ++asked_;
      return off_.load();
    }};
  }

  void await_loop() const {
    while (asked_ < 100) {
      std::this_thread::yield();
    }
  }

  void turn_off() { off_ = true; }

 private:
  std::atomic<int64_t> asked_ = 0;
  std::atomic<bool> off_ = false;
};

TEST(Cancelling, StopsAnEndlessLoopAndLeavesTheSessionUsable) {
  const Session session(onnx_from_text(kEndless));
  const Tensor x = floats({1}, {5});
  Switch power;
  std::future<Results> running =
      session.run_async({{"go", boolean(true)}, {"x", x}}, {}, power.options());
  power.await_loop();
  power.turn_off();
  EXPECT_TRUE(fails_with(ErrorCode::kCancelled, {"cancelled"}, [&] { running.get(); }));
  EXPECT_THAT(values_of(session.run({{"go", boolean(false)}, {"x", x}})[0]), ElementsAre(5));
}

TEST(AsynchronousRun, HoldsItsBindingUntilItEnds) {
  const Session session(onnx_from_text(kEndless));
  Binding binding(session);
  binding.bind_input("go", boolean(true));
  binding.bind_input("x", floats({1}, {5}));
  Switch power;
  std::future<void> running = session.run_async(binding, power.options());
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"in use"}, [&] { binding.clear_inputs(); }));
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"in use"}, [&] { session.run(binding); }));
  power.turn_off();
  running.wait();
  binding.bind_input("go", boolean(false));
  session.run_async(binding).get();
  EXPECT_THAT(values_of(binding.output("y")), ElementsAre(5));
  EXPECT_TRUE(fails_with(ErrorCode::kCancelled, {}, [&] { running.get(); }));
}

TEST(AsynchronousRun, OutlivesTheCallersHandles) {
  std::future<Results> running = Session(onnx_from_text("input x float32[1]  y = Neg(x)  return y"))
                                     .run_async({{"x", floats({1}, {2})}});
  EXPECT_THAT(values_of(running.get()["y"]), ElementsAre(-2));
}

TEST(IntermediateValue, CanBeNamedEvenIfFusedUnusedOrConstant) {
  const Session session(onnx_from_text(R"(
      input x float32[1,2]  const w float32[2,2] {1,0,0,-1}  const b float32[2] {10,-10}
      product = MatMul(x, w)  sum = Add(product, b)  y = Relu(sum)  unused = Neg(sum)  return y)"));
  const std::vector<NamedValue> inputs{{"x", floats({1, 2}, {1, 2})}};
  const Results results = session.run(inputs, {"sum", "y", "product", "unused", "b", "x", "sum"});
  EXPECT_THAT(values_of(results["product"]), ElementsAre(1, -2));
  EXPECT_THAT(values_of(results[6]), ElementsAre(11, -12));
  EXPECT_THAT(values_of(results["y"]), ElementsAre(11, 0));
  EXPECT_THAT(values_of(results["unused"]), ElementsAre(-11, 12));
  EXPECT_THAT(values_of(results["b"]), ElementsAre(10, -10));
  EXPECT_THAT(values_of(results["x"]), ElementsAre(1, 2));
  EXPECT_THAT(values_of(session.run(inputs, {"product"})[0]), ElementsAre(1, -2));
  EXPECT_EQ(session.run(inputs).size(), 1);
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"'absent'", "'y'"},
                         [&] { session.run(inputs, {"absent"}); }));
}

}  // namespace
}  // namespace tiercel::testing
