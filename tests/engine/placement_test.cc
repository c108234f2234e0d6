// Which side runs a node, and what crosses between host and device.
#include <gmock/gmock.h>

#include "support/compiled.h"
#include "support/mock_device.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<std::string> fallbacks(const Compiled& compiled) {
  std::vector<std::string> ops;
  for (const Step& step : compiled.program().steps) {
    if (!step.fallback.empty()) {
      ops.emplace_back(step.definition->name);
    }
  }
  return ops;
}

void expect_same_results(Compiled& compiled, std::string_view text,
                         const std::map<std::string, int64_t>& sizes = {}) {
  const auto inputs = random_inputs(compiled.model(), sizes);
  EXPECT_TRUE(is_close(compiled.run(inputs), Compiled(text, reference()).run(inputs), 1e-5));
}

TEST(Placement, CopiesOnlyAtTheBordersAndUploadsWeightsOnce) {
  constexpr std::string_view kText = R"(
      input x float32[N,4]  const w float32[4,6]  const shape int64[2] {-1,3}  const k float32[3]
      a = MatMul(x, w)
      b = Reshape(a, shape)
      c = Mul(b, k)
      d = Cos(c)
      e = Add(d, c)
      return e)";
  MockDevice device({"MatMul", "Mul", "Add"});
  {
    Compiled compiled(kText, {.device = &device});
    EXPECT_THAT(compiled.kernels(),
                ElementsAre("mock", "mock", "download", "portable", "upload", "mock"));
    EXPECT_EQ(device.uploads, 2);
    expect_same_results(compiled, kText, {{"N", 2}});
    expect_same_results(compiled, kText, {{"N", 50}});
    EXPECT_EQ(device.uploads, 2 + 2 * 2);
    EXPECT_EQ(device.downloads, 2 * 2);
  }
  EXPECT_EQ(device.live_blocks, 0);
}

TEST(Placement, RunsANetworkInPart) {
  MockDevice device({"Conv", "Concat", "MaxPool", "Resize", "MatMul", "Add"});
  Compiled network(kPictureNetwork, {.device = &device});
  expect_same_results(network, kPictureNetwork, {{"N", 2}, {"H", 12}, {"W", 9}});
  EXPECT_GT(device.downloads, 0);
}

TEST(Placement, ALightNodeBetweenFallbacksJoinsThem) {
  constexpr std::string_view kText =
      "input x float32[900,900] a = Erf(x) b = Neg(a) c = Erf(b) return c";
  MockDevice device({"Neg"});
  Compiled compiled(kText, {.device = &device});
  EXPECT_THAT(fallbacks(compiled), ElementsAre("Erf", "Neg", "Erf"));
  EXPECT_THAT(std::string(compiled.program().steps[2].fallback), HasSubstr("too little work"));
  expect_same_results(compiled, kText);
  EXPECT_EQ(device.uploads + device.downloads, 0);
}

TEST(Placement, AProductBetweenFallbacksStaysIfItIsLarge) {
  const auto fallbacks_for = [](int size) {
    MockDevice device({"MatMul"});
    return fallbacks(Compiled(fmt::format("input x float32[{0},{0}] const w float32[{0},{0}] "
                                          "a = Erf(x) b = MatMul(a, w) c = Erf(b) return c",
                                          size),
                              {.device = &device}));
  };
  EXPECT_THAT(fallbacks_for(8), ElementsAre("Erf", "MatMul", "Erf"));
  EXPECT_THAT(fallbacks_for(200), ElementsAre("Erf", "Erf"));
}

TEST(Placement, AGraphThatTheDeviceCanRunWholeStaysThereHoweverSmall) {
  MockDevice device({"Neg"});
  const Compiled compiled("input x float32[1] y = Neg(x) return y", {.device = &device});
  EXPECT_THAT(compiled.kernels(), ElementsAre("mock"));
}

TEST(Placement, ArithmeticOnSizesIsTheHostsAndNoFallback) {
  constexpr std::string_view kText = R"(
      input x float32[N,6]  const first int64[1] {0}  const two int64[1] {2}  const rest int64[1] {3}
      a = Neg(x)
      shape = Shape(a)
      rows = Gather(shape, first)
      doubled = Mul(rows, two)
      target = Concat(doubled, rest) axis=0
      b = Reshape(a, target)
      y = Mul(b, b)
      return y)";
  MockDevice device({"Neg", "Gather", "Mul", "Concat"});
  Compiled compiled(kText, {.optimization = OptimizationLevel::kNone, .device = &device});
  EXPECT_THAT(fallbacks(compiled), IsEmpty());
  expect_same_results(compiled, kText, {{"N", 5}});
  EXPECT_EQ(device.uploads, 1);
  EXPECT_EQ(device.downloads, 1);
}

TEST(Placement, TheSidesTakeFewTurns) {
  constexpr std::string_view kText = R"(
      input x float32[N,8]  const w float32[8,8]
      a = MatMul(x, w)  p = Erf(x)  b = Add(a, p)
      c = MatMul(b, w)  q = Sin(x)  d = Add(c, q)
      return d)";
  MockDevice device({"MatMul", "Add"});
  Compiled compiled(kText, {.optimization = OptimizationLevel::kBasic, .device = &device});
  ASSERT_EQ(compiled.program().replayable.size(), 1);
  EXPECT_EQ(compiled.program().replayable[0].size(), 4);
  expect_same_results(compiled, kText, {{"N", 3}});
}

TEST(Placement, ALoopKeepsWhatItCarriesOnTheDevice) {
  MockDevice device({"Add", "ReduceSum", "Less"});
  Compiled loop(kDoublingLoop, {.device = &device});
  const Results results = loop.run(
      {{"x", floats({2}, {1, 2})}, {"trips", int64s({}, {9})}, {"limit", floats({}, {20})}});
  EXPECT_THAT(values_of(results["last"]), ElementsAre(8, 16));
  EXPECT_THAT(values_of(results["sums"]), ElementsAre(6, 12, 24));
  // Each turn's condition and sum, and the result.
  EXPECT_EQ(device.downloads, 3 * 2 + 1);
}

TEST(Placement, ABranchReadsAndWritesTheDevicesValuesInPlace) {
  MockDevice device({"Neg", "Abs"});
  Compiled compiled(R"(
      input c bool[]  input x float32[3]
      a = Neg(x)
      b = If(c) then_branch={ t = Abs(a) return t } else_branch={ e = Neg(a) return e }
      y = Neg(b)
      return y)",
                    {.device = &device});
  const Tensor x = floats({3}, {1, -2, 3});
  EXPECT_THAT(values_of(compiled.run({{"c", boolean(true)}, {"x", x}})[0]),
              ElementsAre(-1, -2, -3));
  EXPECT_THAT(values_of(compiled.run({{"c", boolean(false)}, {"x", x}})[0]),
              ElementsAre(-1, 2, -3));
  EXPECT_EQ(device.uploads, 2);
  EXPECT_EQ(device.downloads, 2);
}

}  // namespace
}  // namespace tiercel::testing
