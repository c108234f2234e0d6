// Every fast kernel against its portable twin, on awkward sizes and on each instruction set that
// the machine has. Several threads must give the bits that one does.
#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <set>

#include "microkernels/microkernels.h"
#include "support/compiled.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;
using Words = std::vector<std::string>;

class FastKernels : public ::testing::TestWithParam<std::string> {
 protected:
  int64_t pick(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  /// Notes the kernels that were used.
  void check(const std::string& text, double tolerance = 1e-5) {
    SCOPED_TRACE(text);
    Compiled fast(text, {GetParam()});
    const auto inputs = random_inputs(fast.model());
    const Results results = fast.run(inputs);
    EXPECT_TRUE(is_close(results, Compiled(text, reference()).run(inputs), tolerance));
    EXPECT_TRUE(is_close(fast.run(inputs, pool_), results, 0));
    for (const std::string& name : fast.kernels()) {
      used_.insert(name);
    }
  }

  /// Takes `c` to the outputs by one of the tails that fuse, or that give it a pitch.
  std::string random_tail(const std::string& twin) {
    switch (random_() % 5) {
      case 0:
        return "return c";
      case 1:
        return "y = Relu(c) return y";
      case 2:
        return "y = HardSwish(c) return y";
      case 3:
        return fmt::format("d = {} e = Abs(d) s = Add(c, e) y = LeakyRelu(s) return y", twin);
      default:
        return fmt::format("d = {} e = Sigmoid(d) y = Concat(e, c) axis=1 return y", twin);
    }
  }

  struct Filter {
    int64_t groups;
    int64_t inputs;
    int64_t outputs;
    int64_t height;
    int64_t width;
  };

  void check_conv(const std::string& op, const Filter& filter, const std::string& attributes,
                  int64_t side) {
    const bool forward = op == "Conv";
    const std::string call = fmt::format("{}(x, w, b) group={} {}", op, filter.groups, attributes);
    const Shape input{pick({1, 1, 2}), filter.groups * filter.inputs, side + pick({0, 1, 2}),
                      side + pick({0, 3, 9})};
    const Shape weights{filter.groups * (forward ? filter.outputs : filter.inputs),
                        forward ? filter.inputs : filter.outputs, filter.height, filter.width};
    check(fmt::format("input x float32{} const w float32{} const b float32[{}] c = {} {}",
                      to_string(input), to_string(weights), filter.groups * filter.outputs, call,
                      random_tail(call)));
  }

  std::string random_window() {
    const Shape strides{pick({1, 2}), pick({1, 1, 2, 2, 3})};
    const Shape dilations{pick({1, 2}), pick({1, 1, 1, 2})};
    const Shape pads{pick({0, 1, 4}), pick({0, 1, 2}), pick({0, 1}), pick({0, 1, 3})};
    return fmt::format("strides={} dilations={} pads={}", to_string(strides), to_string(dilations),
                       to_string(pads));
  }

  std::mt19937 random_{2026};
  ThreadPool pool_{3};
  std::set<std::string> used_;
};

TEST_P(FastKernels, PointwiseDirectAndGroupedConvolution) {
  for (int round = 0; round < 60; ++round) {
    const bool pointwise = round % 3 == 0;
    const Filter filter{pick({1, 1, 3}), pick({1, 3, 8, 21}), pick({2, 7, 16, 24, 33, 70}),
                        pointwise ? 1 : pick({1, 2, 3}), pointwise ? 1 : pick({2, 3, 5})};
    check_conv("Conv", filter, round % 6 == 0 ? "" : random_window(), 9);
  }
  check_conv("Conv", {1, 1100, 37, 1, 1}, "", 8);
  check_conv("Conv", {1, 5, 9, 1, 1}, "", 45);
  check_conv("Conv", {1, 4, 9, 4, 4}, "auto_pad=SAME_LOWER strides=[2,3]", 2);
  check(
      "input x float32[2,6,37] const w float32[18,3,4] c = Conv(x, w) group=2 pads=[2,1] return c");
  EXPECT_THAT(used_, IsSupersetOf({"pointwise", "direct", "grouped"}));
}

TEST_P(FastKernels, ConvolutionWithFewOutputsOrInPaddedBands) {
  for (int round = 0; round < 24; ++round) {
    const Filter filter{pick({1, 1, 2}), pick({16, 21, 32}), 1 + round % 4, pick({1, 2}),
                        pick({1, 4})};
    check_conv("Conv", filter, random_window(), 9);
  }
  check_conv("Conv", {1, 19, 3, 2, 4}, "pads=[7,1,9,2] strides=[2,1] dilations=[2,1]", 150);
  check_conv("Conv", {2, 9, 12, 2, 2}, "pads=[1,0,0,1]", 120);
  if (GetParam() != "generic") {
    EXPECT_THAT(used_, Contains("narrow"));
  }
}

TEST_P(FastKernels, DepthwiseConvolution) {
  for (int round = 0; round < 60; ++round) {
    check_conv("Conv", {pick({1, 3, 8, 17, 36}), 1, 1, pick({1, 3, 5}), pick({2, 3, 3, 5, 5})},
               random_window(), 9);
  }
  for (const int64_t side : {7, 14, 23}) {
    for (const int64_t kernel : {3, 5, 7}) {
      for (const char* strides : {"[1,1]", "[2,2]"}) {
        check_conv("Conv", {19, 1, 1, kernel, kernel},
                   fmt::format("auto_pad=SAME_UPPER strides={}", strides), side);
      }
    }
  }
  check_conv("Conv", {70, 1, 1, 3, 3}, "pads=[1,1,1,1]", 90);
  check_conv("Conv", {20, 1, 1, 3, 3}, "pads=[9,12,9,12]", 1);
  check_conv("Conv", {20, 1, 1, 5, 5}, "pads=[2,2,2,2] strides=[2,2]", 40);
  EXPECT_THAT(used_, Contains("depthwise"));
}

TEST_P(FastKernels, WinogradConvolution) {
  for (int round = 0; round < 16; ++round) {
    const Shape pads{pick({0, 1}), pick({0, 1, 2}), pick({0, 1}), pick({1, 3})};
    check_conv("Conv", {1, pick({16, 21, 40}), pick({16, 27, 35}), 3, 3}, "pads=" + to_string(pads),
               pick({5, 13}));
  }
  check_conv("Conv", {1, 17, 19, 3, 3}, "pads=[1,1,1,1]", 90);
  check(
      "input x float32[1,131,5,6] const w float32[133,131,3,3] c = Conv(x, w) pads=[1,1,1,1] "
      "return c");
  check(
      "input x float32[1,67,2,98] const w float32[69,67,3,3] c = Conv(x, w) pads=[1,1,1,1] return "
      "c");
  EXPECT_THAT(used_, Contains(::testing::StartsWith("winograd")));
}

TEST_P(FastKernels, TransposedConvolution) {
  for (int round = 0; round < 25; ++round) {
    check_conv("ConvTranspose",
               {1, pick({1, 5, 16}), pick({1, 6, 19}), pick({1, 2, 3}), pick({2, 3, 4})},
               random_window(), 6);
  }
  check_conv("ConvTranspose", {1, 3, 4, 3, 3}, "strides=[2,2] output_padding=[1,1]", 3);
  check(
      "input x float32[1,256,0,4] const w float32[256,64,3,3] const b float32[64] y = "
      "ConvTranspose(x, w, b) return y");
  EXPECT_THAT(used_, Contains("transposed"));
}

TEST_P(FastKernels, Pools) {
  for (int round = 0; round < 60; ++round) {
    const Shape input{pick({1, 2}), pick({1, 7, 16, 43, 150}), pick({10, 13}), pick({9, 18})};
    const Shape kernel{pick({2, 5}), pick({2, 3, 4})};
    const std::string window = fmt::format("kernel_shape={} {} ceil_mode={}", to_string(kernel),
                                           random_window(), round % 2);
    const Words calls{"MaxPool(x) " + window, "AveragePool(x) " + window, "GlobalMaxPool(x)",
                      "AveragePool(x) count_include_pad=1 " + window, "GlobalAveragePool(x)"};
    const std::string& call = calls[round % calls.size()];
    check(fmt::format("input x float32{} c = {} {}", to_string(input), call, random_tail(call)));
  }
  check("input x float32[2,9,31] c = MaxPool(x) kernel_shape=[3] return c");
  EXPECT_THAT(used_, IsSupersetOf({"max_pool", "average_pool"}));
}

TEST_P(FastKernels, MatrixProducts) {
  for (int round = 0; round < 70; ++round) {
    const int64_t rows = round % 14 + (round % 5 == 0 ? 400 : 1);
    const int64_t depth = pick({0, 1, 3, 17, 64});
    const int64_t columns = pick({1, 5, 8, 16, 31, 48, 65, 130});
    const bool transposed = round % 3 == 0;
    check(
        fmt::format("input a float32[{},{}] {} b float32[{},{}] const bias float32[{}] "
                    "c = Gemm(a, b, bias) transB={} y = {}(c) return y",
                    rows, depth, round % 2 == 0 ? "const" : "input", transposed ? columns : depth,
                    transposed ? depth : columns, columns, transposed ? 1 : 0,
                    round % 4 < 2 ? "Relu" : "Tanh"));
  }
  for (const auto& [a, b] : {std::pair{"[2,1,5,7]", "[3,7,9]"},
                             {"[7]", "[2,7,3]"},
                             {"[2,5,7]", "[7]"},
                             {"[7]", "[7]"},
                             {"[3,2,5,7]", "[1,7,4]"},
                             {"[1,3000]", "[3000,200]"}}) {
    check(fmt::format("input a float32{} input b float32{} y = MatMul(a, b) return y", a, b));
  }
  EXPECT_THAT(used_, IsSupersetOf({"gemm", "packed_gemm"}));
}

TEST_P(FastKernels, BroadcastArithmetic) {
  for (const char* op : {"Add", "Sub", "Mul", "Div", "PRelu"}) {
    for (const auto& [a, b] : {std::pair{"[3,37]", "[37]"},
                               {"[5,19]", "[5,1]"},
                               {"[4,1,9]", "[3,1]"},
                               {"[]", "[21]"},
                               {"[]", "[]"},
                               {"[3,33333]", "[3,33333]"},
                               {"[0,3]", "[1]"}}) {
      check(fmt::format("input a float32{} input b float32{} y = {}(a, b) return y", a, b, op), 0);
    }
  }
  EXPECT_THAT(used_, ::testing::ElementsAre("binary"));
}

TEST_P(FastKernels, Softmax) {
  for (const char* shape : {"[5,1]", "[9001,2]", "[3,17]", "[2,3,1000]", "[70001]"}) {
    check(fmt::format(
              "input x float32{} const k float32[] {{60}} s = Mul(x, k) y = Softmax(s) return y",
              shape),
          2e-6);
  }
  EXPECT_THAT(used_, Contains("softmax"));
}

TEST_P(FastKernels, ActivationsAreAccurateForEachElementOverTheWholeRange) {
  std::vector<float> values{0.0F,  -0.0F, NAN,    INFINITY, -INFINITY,
                            88.7F, 88.8F, -87.0F, 3e38F,    -3e38F};
  for (int step = 0; step < 2001; ++step) {
    values.push_back(std::pow(1.011F, static_cast<float>(step - 1550)) *
                     (step % 2 == 0 ? 1.0F : -1.0F));
  }
  const std::vector<NamedValue> inputs{{"x", floats({std::ssize(values)}, values)}};
  for (const std::string call :
       {"Relu(x)", "LeakyRelu(x)", "HardSigmoid(x)", "HardSwish(x)", "Sigmoid(x)",
        "Swish(x) alpha=0.5", "Tanh(x)", "Exp(x)", "Clip(x, low, high)"}) {
    const std::string text =
        "input x float32[N] const low float32[] {-1} const high float32[] {2} y = " + call +
        " return y";
    Compiled fast(text, {GetParam()});
    ASSERT_THAT(fast.kernels(), ::testing::ElementsAre("activation"));
    const std::vector<double> found = values_of(fast.run(inputs)[0]);
    const std::vector<double> wanted = values_of(Compiled(text, reference()).run(inputs)[0]);
    // HardSigmoid's sum cancels near its foot, and results too small for a normal float may be 0.
    const double floor = call.starts_with("HardSigmoid") ? 1e-7 : 1e-35;
    for (size_t i = 0; i < values.size(); ++i) {
      const double allowed = std::isfinite(wanted[i]) ? 5e-7 * std::fabs(wanted[i]) + floor : 0;
      ASSERT_THAT(found[i], ::testing::NanSensitiveDoubleNear(wanted[i], allowed))
          << call << " of " << values[i];
    }
  }
}

TEST_P(FastKernels, FusedClampsPassNanOn) {
  Compiled fast(
      "input x float32[1,2,1,2] const w float32[3,2,1,1] {1,1,1,1,-1,-1} c = Conv(x, w) y = "
      "Relu(c) return y",
      {GetParam()});
  EXPECT_TRUE(is_close(fast.run({{"x", floats({1, 2, 1, 2}, {NAN, 1, 1, 1})}})[0].tensor(),
                       floats({1, 3, 1, 2}, {NAN, 2, NAN, 2, NAN, 0}), 0));
}

Words instruction_sets() {
  Words names;
  for (const Microkernels& kernels : available_microkernels()) {
    names.emplace_back(kernels.name);
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(On, FastKernels, ::testing::ValuesIn(instruction_sets()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tiercel::testing
