// Each rewrite, before and after in the IR's text, and each near miss that must be left alone.
// Every graph is also run with and without the rewrites.
#include <gmock/gmock.h>

#include "ir/text.h"
#include "passes/passes.h"
#include "support/compiled.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;

void expect_same_results(const std::string& text, double tolerance = 1e-5) {
  Compiled rewritten(text);
  const auto inputs = random_inputs(rewritten.model(), {{"N", 2}, {"H", 6}});
  EXPECT_TRUE(is_close(rewritten.run(inputs), Compiled(text, reference()).run(inputs), tolerance))
      << text;
}

void fold(Graph& graph) { fold_constants(graph); }

/// The graph after `pass`, on one line, without the prefix of internal names.
std::string after(void (*pass)(Graph&), const std::string& text) {
  expect_same_results(text);
  Graph graph = import_text(text);
  pass(graph);
  std::string line = to_text(graph);
  line.pop_back();
  std::replace(line.begin(), line.end(), '\n', ' ');
  for (size_t at = 0; (at = line.find(kInternalPrefix)) != std::string::npos;) {
    line.erase(at, kInternalPrefix.size());
  }
  return line;
}

void expect_unchanged(void (*pass)(Graph&), const std::string& text) {
  EXPECT_EQ(after(pass, text), after([](Graph&) {}, text));
}

void lay_out(Graph& graph) {
  use_channels_last(graph, [](const Node& node) { return node.op == "Conv"; });
  fold_constants(graph);
  simplify(graph);
}

std::string conv(const std::string& rest) {
  return "input x float32[N,4,H,4] const w float32[4,4,1,1] c = Conv(x, w) " + rest;
}

constexpr const char* kStatistics =
    "const s float32[4] const b float32[4] const m float32[4] const v float32[4] {1,2,3,4} ";

TEST(Fold, ComputesConstants) {
  EXPECT_EQ(
      after(fold,
            "input x float32[3] const k float32[3] a = Exp(k) b = Neg(a) y = Add(x, b) return y"),
      "y = Add(x, b) return y");
}

TEST(Fold, TurnsArithmeticOnShapesIntoExpressions) {
  EXPECT_EQ(after(fold, R"(
      input x float32[N,4,H]  const zero int64[] {0}  const axes int64[1] {0}  const two int64[] {2}
      const rest int64[1] {-1}
      s = Shape(x)  n = Gather(s, zero)  m = Mul(n, two)  u = Unsqueeze(m, axes)
      t = Concat(u, rest) axis=0  y = Reshape(x, t)  return y)"),
            "t = Sizes() dtype=7 shape=[2] contents=[(N * 2), -1] y = Reshape(x, t) return y");
}

TEST(Fold, FreesIntermediates) {
  Graph graph = import_text("const k float32[3] a = Exp(k) b = Neg(a) y = Abs(b) return y");
  fold_constants(graph);
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_count()); ++id) {
    EXPECT_EQ(graph.constant(id) != nullptr, id == graph.outputs()[0]);
  }
}

TEST(Fold, LeavesWhatWouldOutgrowItsAllowance) {
  Graph graph = import_text("const s int64[1] {1e9} y = ConstantOfShape(s) return y");
  fold_constants(graph);
  EXPECT_EQ(to_text(graph), "y = ConstantOfShape(s)\nreturn y\n");
}

TEST(Simplify, MergesTransposes) {
  const std::string first = "input x float32[2,3,4] t = Transpose(x) perm=[1,2,0] ";
  EXPECT_EQ(after(simplify, first + "y = Transpose(t) perm=[2,0,1] return y"), "return x");
  EXPECT_EQ(after(simplify, first + "y = Transpose(t) perm=[1,2,0] return y"),
            "y = Transpose(x) perm=[2, 0, 1] return y");
}

TEST(Simplify, MakesAViewOfATransposeThatMovesOnlyOnes) {
  EXPECT_EQ(after(simplify, "input x float32[N,1,4] y = Transpose(x) perm=[0,2,1] return y"),
            "%0 = Squeeze(x, int64[1]) y = Unsqueeze(%0, int64[1]) return y");
}

TEST(Simplify, MakesAGatherOfAChannelShuffle) {
  const auto shuffle = [](const std::string& grouped, const std::string& order) {
    return "input x float32[2,6,3,4] const w float32[6,6,1,1] const g int64[5] {" + grouped +
           "} const s int64[4] {2,6,3,4} c = Conv(x, w) r = Reshape(c, g) t = Transpose(r) perm=[" +
           order + "] y = Reshape(t, s) return y";
  };
  EXPECT_EQ(after(simplify, shuffle("2,2,3,3,4", "0,2,1,3,4")),
            "c = Conv(x, w) y = Gather(c, int64[6]) axis=1 return y");
  expect_unchanged(simplify, shuffle("2,2,3,3,4", "0,1,3,2,4"));
  expect_unchanged(simplify, shuffle("2,2,6,3,2", "0,2,1,3,4"));
}

TEST(Simplify, DropsOnlyCastsAndReshapesThatChangeNothing) {
  EXPECT_EQ(
      after(simplify,
            "input x float32[N,4] a = Cast(x) to=1 b = Flatten(a) y = Concat(b) axis=0 return y"),
      "return x");
  expect_unchanged(simplify, "input x float32[9] a = Cast(x) to=10 y = Cast(a) to=1 return y");
}

TEST(Fuse, MergesBatchNormResidualAndActivationIntoAConvolution) {
  EXPECT_EQ(
      after(fuse, conv(kStatistics) +
                      "n = BatchNormalization(c, s, b, m, v) a = Add(x, n) y = Relu(a) return y"),
      "y = Conv(x, w, float32[4], x, float32[4]) activation=clamp(0, inf) return y");
}

TEST(Fuse, MergesConstantsOfEachChannel) {
  EXPECT_EQ(
      after(fuse,
            conv("const k float32[4,1,1] const h float32[] a = Add(c, k) y = Mul(h, a) return y")),
      "y = Conv(x, w, float32[4], _, float32[4]) return y");
}

TEST(Fuse, LeavesLookalikesOfThose) {
  for (const std::string rest : {
           "const k float32[4] y = Mul(c, k) return y",          // Runs along the width.
           "const k float32[1,1,1,1,1] y = Add(c, k) return y",  // Adds an axis.
           "const k float32[4,1,1] y = Sub(k, c) return y",      // Is not commutative.
           "const k float32[] {inf} y = Mul(c, k) return y",     // Would make NaN of the weights.
           "input r float32[1,4,1,4] y = Add(c, r) return y",    // Is broadcast.
           "input r float32[N,4,H,4] y = Add(c, r) return y",    // May be broadcast.
           "y = Relu(c) return y, c",                            // Is needed as it is.
           "y = Add(c, c) return y",
           "input low float32[] y = Clip(c, low) return y",
       }) {
    expect_unchanged(fuse, conv(rest));
  }
}

TEST(Fuse, KeepsTheOrderOfActivationAndArithmetic) {
  EXPECT_EQ(after(fuse, conv("const k float32[] r = Relu(c) a = Add(r, x) y = Mul(a, k) return y")),
            "r = Conv(x, w) activation=clamp(0, inf) a = Add(r, x) y = Mul(a, k) return y");
  EXPECT_EQ(after(fuse, conv("const k float32[] a = Add(c, x) y = Mul(a, k) return y")),
            "a = Conv(x, w, _, x) y = Mul(a, k) return y");
}

TEST(Fuse, RecognisesActivationsWrittenAsFormulas) {
  const std::string numbers =
      "const three float32[] {3} const zero float32[] {0} const six float32[] {6} ";
  const std::string relu6 = conv(numbers) + "a = Add(three, c) r = Clip(a, zero, six) ";
  const std::string hard_swish = "y = Conv(x, w) activation=hard_swish(0, 0) return y";
  EXPECT_EQ(after(fuse, conv("g = Sigmoid(c) y = Mul(g, c) return y")),
            "y = Conv(x, w) activation=swish(1, 0) return y");
  EXPECT_EQ(after(fuse, relu6 + "p = Mul(c, r) y = Div(p, six) return y"), hard_swish);
  EXPECT_EQ(after(fuse, relu6 + "q = Div(r, six) y = Mul(c, q) return y"), hard_swish);
  EXPECT_EQ(after(fuse, conv("g = HardSigmoid(c) alpha=0.16666667 y = Mul(c, g) return y")),
            hard_swish);
  expect_unchanged(fuse, relu6 + "p = Mul(c, r) y = Div(p, three) return y");
  expect_unchanged(fuse, conv("g = HardSigmoid(c) y = Mul(c, g) return y"));
  expect_unchanged(fuse,
                   "input a float32[3] input b float32[3] g = Sigmoid(a) y = Mul(b, g) return y");
}

TEST(Fuse, TurnsZeroPaddingIntoAConvolutionsOwn) {
  const std::string start =
      "input x float32[1,2,5,5] const w float32[3,2,3,3] const one float32[] {1} "
      "const p int64[8] {0,0,1,0,0,0,2,3} ";
  EXPECT_EQ(after(fuse, start + "a = Pad(x, p) y = Conv(a, w) pads=[1,1,0,0] return y"),
            "y = Conv(x, w) pads=[2, 1, 2, 3] return y");
  expect_unchanged(fuse, start + "a = Pad(x, p, one) y = Conv(a, w) return y");
  expect_unchanged(fuse, start + "a = Pad(x, p) mode=edge y = Conv(a, w) return y");
  expect_unchanged(fuse, start + "a = Pad(x, p) y = Conv(a, w) auto_pad=SAME_UPPER return y");
  expect_unchanged(fuse, start + "a = Pad(x, p) y = MaxPool(a) kernel_shape=[3,3] return y");
}

TEST(Fuse, MergesBiasAndActivationIntoAMatrixProduct) {
  const std::string start = "input x float32[3,3] const w float32[3,3] ";
  EXPECT_EQ(after(fuse, start + "const b float32[3] g = Gemm(x, w, b) y = Tanh(g) return y"),
            "y = MatMul(x, w, float32[3]) activation=tanh(0, 0) return y");
  expect_unchanged(fuse, start + "const b float32[3,1] y = Gemm(x, w, b) return y");
  expect_unchanged(fuse, start + "const v float32[3] p = MatMul(x, v) y = Add(p, v) return y");
}

TEST(Fuse, WritesALoneBatchNormAsArithmeticUnlessThatWouldCancel) {
  const std::string start = std::string("input x float32[2,4,3] ") + kStatistics;
  EXPECT_EQ(after(fuse, start + "y = BatchNormalization(x, s, b, m, v) return y"),
            "%0 = Mul(x, float32[4, 1]) y = Add(%0, float32[4, 1]) return y");
  expect_unchanged(
      fuse,
      start +
          "const far float32[4] {65536,0,0,0} y = BatchNormalization(x, v, b, far, v) return y");
}

TEST(Fuse, RecognisesAMeanOverThePictureAsAPool) {
  EXPECT_EQ(after(fuse,
                  "input x float32[2,3,4,5] const a int64[2] {-1,2} y = ReduceMean(x, a) "
                  "keepdims=0 return y"),
            "%0 = GlobalAveragePool(x) y = Squeeze(%0, a) return y");
  expect_unchanged(fuse,
                   "input x float32[2,3,4,5] const a int64[2] {1,2} y = ReduceMean(x, a) return y");
}

TEST(Layout, TransposesOnlyAtTheEnds) {
  EXPECT_EQ(
      after(lay_out,
            conv("const k float32[4,1,1] p = PRelu(c, k) j = Concat(p, c) axis=1 "
                 "a, b = Split(j) axis=1 num_outputs=2 d = Sub(a, b) y = Conv(d, w) return y")),
      "%0 = Transpose(x) perm=[0, 2, 3, 1] %1 = Conv(%0, w) channels_last=1 "
      "%2 = PRelu(%1, float32[1, 1, 1, 4]) %3 = Concat(%2, %1) axis=3 "
      "%4, %5 = Split(%3) num_outputs=2 axis=3 %6 = Sub(%4, %5) %7 = Conv(%6, w) channels_last=1 "
      "y = Transpose(%7) perm=[0, 3, 1, 2] return y");
}

TEST(Layout, IsCarriedThroughResizePadAndSlice) {
  const std::string text = after(lay_out, conv(R"(
      const scales float32[4] {1,1,2,3}  const pads int64[8] {0,1,1,0,0,1,0,2}
      const starts int64[2] {0,1}  const ends int64[2] {9,5}
      r = Resize(c, _, scales) mode=linear  p = Pad(r, pads) mode=reflect  s = Slice(p, starts, ends)
      y = Conv(s, w)  return y)"));
  EXPECT_THAT(text, ::testing::Not(::testing::ContainsRegex("Transpose.*Transpose.*Transpose")));
}

TEST(Layout, CancelsAModelsOwnTransposes) {
  EXPECT_EQ(
      after(lay_out,
            "input x float32[1,5,6,4] const w float32[4,4,1,1] t = Transpose(x) perm=[0,3,1,2] "
            "c = Conv(t, w) y = Transpose(c) perm=[0,2,3,1] return y"),
      "y = Conv(x, w) channels_last=1 return y");
}

TEST(Layout, ServesAConvolutionWhoseInputHasAnUnknownRank) {
  const std::string text =
      "input x float32[N,4,H,4] const w float32[4,4,1,1] s = Squeeze(x) y = Conv(s, w) return y";
  EXPECT_THAT(Compiled(text).kernels(), ::testing::Contains("pointwise"));
  expect_same_results(text);
}

TEST(Layout, HandlesTensorsOfOneElement) {
  expect_same_results(
      "input x float32[1,1,1,1] const w float32[5,1,1,1] c = Conv(x, w) "
      "const k float32[1,1,1,1,1] y = Mul(c, k) z = Concat(x, c) axis=1 return y, z");
}

TEST(HalfFloats, AreComputedInFloat32OnTheFastPath) {
  const std::string text =
      "input x float16[1,4,5,5] const w float16[4,4,1,1] "
      "c = Conv(x, w) r = Relu(c) y = MaxPool(r) kernel_shape=[2,2] return y";
  Graph graph = import_text(text);
  fuse(graph);
  EXPECT_EQ(graph.type(graph.node(graph.schedule()[0]).outputs[0]).dtype, DType::kFloat16);
  widen_half_floats(graph, [](const Node&) { return true; });
  EXPECT_EQ(
      to_text(graph),
      "%0 = Cast(x) to=1\n%1 = Conv(%0, float32[4, 4, 1, 1]) tiercel.activation=clamp(0, inf)\n"
      "%2 = MaxPool(%1) kernel_shape=[2, 2]\ny = Cast(%2) to=10\nreturn y\n");
  EXPECT_THAT(Compiled(text).kernels(), ::testing::IsSupersetOf({"pointwise", "max_pool"}));
  expect_same_results(text, 1e-3);
}

TEST(HalfFloats, KeepTheLossOfAModelsOwnCast) {
  Compiled compiled("input x float32[1] h = Cast(x) to=10 n = Neg(h) y = Cast(n) to=1 return y");
  EXPECT_THAT(values_of(compiled.run({{"x", floats({1}, {2049.5F})}})[0]), ElementsAre(-2050));
}

TEST(HalfFloats, AreScaledByFactorsThatTheyCannotHold) {
  Compiled compiled(
      "const a float16[1,1] {0.5} const b float16[1,1] {0.0625} y = Gemm(a, b) alpha=128000.0 "
      "return y");
  EXPECT_THAT(values_of(compiled.run({})[0]), ElementsAre(4000));
}

TEST(MemoryPlan, ReusesSlotsAndComputesInPlace) {
  // Small and fixed, since steps that may run in bands keep their input for longer.
  const Compiled compiled(
      "input x float32[2,4,6,4] const w float32[4,4,1,1] c = Conv(x, w) a = Conv(c, w) "
      "b = Conv(a, w) d = Abs(b) e = Conv(d, w) y = Conv(e, w) return y");
  EXPECT_EQ(compiled.program().slots.size(), 3);  // Two in turn, and the output's own.
}

TEST(MemoryPlan, HasPartsOfAConcatWrittenInPlace) {
  const std::string text =
      conv("d = Conv(c, w) e = Cos(d) f = Conv(e, w) j = Concat(c, e, f) axis=1 return j");
  const Compiled compiled(text);
  std::vector<int64_t> offsets;
  for (const ValuePlan& value : compiled.program().values) {
    if (value.pitch == 12) {
      offsets.push_back(value.byte_offset);
    }
  }
  EXPECT_THAT(offsets, ElementsAre(0, 32));
  expect_same_results(text);
}

TEST(MemoryPlan, NeverOverwritesWhatAViewOrAnOutputStillNeeds) {
  expect_same_results(
      "input x float32[2,3] a = Neg(x) v = Flatten(a) axis=0 b = Abs(a) w = Flatten(b) axis=0 "
      "c = Exp(b) y = Add(v, w) return c, y, a");
  expect_same_results(
      "input x float32[1,16,9,9] const w float32[16,16,3,3] a = Conv(x, w) "
      "b = Conv(a, w) pads=[1,1,1,1] y = Add(a, b) return y");
}

}  // namespace
}  // namespace tiercel::testing
