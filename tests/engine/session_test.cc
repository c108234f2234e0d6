// The public API: describing, running and sharing a model.
#include <gmock/gmock.h>

#include <thread>

#include "support/model_text.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr std::string_view kScale =
    "input x float32[N] const k float32[] {2} y = Mul(x, k) return y";

TEST(Model, DescribesItselfWithoutCompiling) {
  const Model model(onnx_from_text(
      "input x float32[batch,3] y = Mystery(x) z = Riddle(y) u = Mystery(z) return u"));
  ASSERT_EQ(model.inputs().size(), 1);
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(to_string(model.inputs()[0].type), "float32[batch, 3]");
  EXPECT_THAT(model.metadata().opsets, ElementsAre(Pair("ai.onnx", 21)));
  const ModelSummary summary = model.summarize();
  EXPECT_THAT(summary.operators, ElementsAre(Pair("Mystery", 2), Pair("Riddle", 1)));
  EXPECT_THAT(summary.unsupported, ElementsAre(HasSubstr("Mystery"), HasSubstr("Riddle")));
}

TEST(Model, CountsWeightsAndWork) {
  const Model model(onnx_from_text(
      "input x float32[N,4,H,5] const w float32[6,2,3,3] y = Conv(x, w) group=2 return y"));
  EXPECT_EQ(model.summarize().weight_bytes, 6 * 2 * 9 * 4);
  EXPECT_EQ(model.summarize().flops, std::nullopt);
  EXPECT_EQ(model.summarize({{"x", {2, 4, 6, 5}}}).flops, 2.0 * (2 * 6 * 4 * 3) * (2 * 9));
}

TEST(Session, SharesAModelAndGivesResultsThatOutliveBoth) {
  Results results;
  {
    const Model model(onnx_from_text(kScale));
    const Session first(model);
    const Session second(model, {.threads = 3, .instruction_set = "generic"});
    EXPECT_EQ(second.options().instruction_set, "generic");
    std::vector<float> buffer{1, 2, 3, 4};
    results = first.run({{"x", Tensor::borrow(buffer, {3})}});
    EXPECT_THAT(second.run({{"x", results["y"]}})["y"].span<float>(), ElementsAre(4, 8, 12));
    EXPECT_THAT(buffer, ElementsAre(1, 2, 3, 4));
  }
  EXPECT_THAT(results["y"].span<float>(), ElementsAre(2, 4, 6));
}

TEST(Session, ComputesOnlyTheOutputsAskedFor) {
  const Session session(
      onnx_from_text("input x float32[2] input i int64[] a = Neg(x) b = Gather(x, i) return a, b"));
  const std::vector<NamedValue> inputs{{"x", floats({2}, {1, 2})}, {"i", int64s({}, {7})}};
  for (int round = 0; round < 2; ++round) {
    const Results results = session.run(inputs, {"a"});
    EXPECT_EQ(results.size(), 1);
    EXPECT_THAT(values_of(results["a"]), ElementsAre(-1, -2));
    EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"Gather", "-2 to 1", "7"},
                           [&] { session.run(inputs); }));
  }
}

TEST(Session, GivesOutputsThatNothingComputesTheirOwnMemory) {
  const Session session(
      onnx_from_text("input x float32[2] const k float32[2] {5,6} s = Add(x, k) t = Identity(s) "
                     "return x, k, s, t"));
  const Tensor x = floats({2}, {1, 2});
  for (int round = 0; round < 2; ++round) {
    const Results results = session.run({{"x", x}});
    const std::vector<std::vector<double>> expected{{1, 2}, {5, 6}, {6, 8}, {6, 8}};
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(values_of(results[i]), expected[i]);
      results[i].tensor().mutable_span<float>()[0] = 99;
    }
  }
}

TEST(Session, TakesAnInitializerAsADefault) {
  const Session session(onnx_from_text("input k float32[] " + std::string(kScale)));
  ASSERT_EQ(session.inputs().size(), 1);
  const Tensor x = floats({1}, {3});
  EXPECT_THAT(values_of(session.run({{"k", floats({}, {10})}, {"x", x}})[0]), ElementsAre(30));
  EXPECT_THAT(values_of(session.run({{"x", x}})[0]), ElementsAre(6));
  EXPECT_THAT(values_of(session.run({{"x", x}, {"k", floats({}, {-1})}})[0]), ElementsAre(-3));
}

TEST(Session, LogsToItsSink) {
  std::vector<std::string> lines;
  const Session session(
      onnx_from_text("opset 999 " + std::string(kScale)),
      {.log_id = "mine", .log_sink = [&](const LogMessage& message) {
         lines.push_back(std::string(message.log_id) + ": " + std::string(message.text));
       }});
  EXPECT_THAT(lines, ElementsAre(::testing::StartsWith("mine: the model's opset is 999")));
}

TEST(Session, EightThreadsWithOtherShapesGetTheBitsOfOne) {
  const Model model(onnx_from_text(kPictureNetwork));
  const Session alone(model, {.threads = 1});
  std::vector<std::vector<NamedValue>> inputs;
  std::vector<Results> expected;
  for (int64_t i = 0; i < 8; ++i) {
    inputs.push_back(
        random_inputs(model, {{"N", 1 + i % 3}, {"H", 8 + 13 * i}, {"W", 100 - 9 * i}}));
    expected.push_back(alone.run(inputs.back()));
  }
  const Session shared(model, {.threads = 4});
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (size_t thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (size_t round = 0; round < 12; ++round) {
        const size_t which = (thread + round) % 8;
        EXPECT_TRUE(is_close(shared.run(inputs[which]), expected[which], 0));
      }
    });
  }
}

}  // namespace
}  // namespace tiercel::testing
