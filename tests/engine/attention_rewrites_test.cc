// The forms of Attention that only rewrites make, as the CPU's kernels compute them.
#include <gmock/gmock.h>

#include "ir/text.h"
#include "passes/attention.h"
#include "support/compiled.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

void rewrite_attention(Graph& graph) {
  const auto always = [](const Node&) { return true; };
  fold_constants(graph);
  recognize_attention(graph, always);
  fuse(graph);
  read_heads_in_place(graph, always);
  fold_constants(graph);
}

/// The graph after the rewrites, which must not change its results.
std::string rewritten(const std::string& text, const std::map<std::string, int64_t>& sizes) {
  Compiled plain(text, reference());
  Compiled portable(
      text, {reference().instruction_set, OptimizationLevel::kAll, nullptr, rewrite_attention});
  Compiled fast(text, {.prepare = rewrite_attention});
  const auto inputs = random_inputs(plain.model(), sizes);
  EXPECT_TRUE(is_close(portable.run(inputs), plain.run(inputs), 1e-5)) << text;
  EXPECT_TRUE(is_close(fast.run(inputs), plain.run(inputs), 1e-5)) << text;
  EXPECT_THAT(fast.text(), Not(HasSubstr("Softmax")));
  return fast.text();
}

constexpr const char* kScores = R"(
    input q float32[A,B,C,4] input k float32[D,E,4,5] input v float32[2,3,5,6]
    input m float32[4,5] const zero float32[] {0} s = MatMul(q, k) )";

TEST(AttentionFormula, Broadcasts) {
  const std::string text =
      kScores + std::string("t = Add(s, m) p = Softmax(t) y = MatMul(p, v) return y");
  rewritten(text, {{"A", 1}, {"B", 1}, {"C", 1}, {"D", 2}, {"E", 3}});
  rewritten(text, {{"A", 2}, {"B", 3}, {"C", 4}, {"D", 1}, {"E", 1}});
}

TEST(AttentionFormula, KeepsWhatHiddenAndUndefinedRowsGive) {
  const std::map<std::string, int64_t> sizes{{"A", 2}, {"B", 3}, {"C", 4}, {"D", 2}, {"E", 3}};
  // The first row sees no key, and the second sees some.
  const std::string masked = kScores + std::string(R"(
      const bounds float32[4,1] {2,0,-2,-2} seen = Greater(m, bounds) hidden = Div(sign, zero))");
  for (const char* sign : {"{-1}", "{0}", "{1}"}) {
    const std::string start =
        "const sign float32[] " + (sign + masked) + " t = Where(seen, s, hidden) p = Softmax(t) ";
    rewritten(start + "y = MatMul(p, v) return y", sizes);
    rewritten(start + "bad = IsNaN(p) w = Where(bad, zero, p) y = MatMul(w, v) return y", sizes);
  }
}

TEST(AttentionHeads, AreReadFromTheColumnsOfOneProduct) {
  const std::string text = rewritten(R"(
      input x float32[N,5,7] const split int64[4] {0,0,2,-1}
      const wq float32[7,8] const wk float32[7,8] const wv float32[7,6] const bv float32[6]
      q0 = MatMul(x, wq) q1 = Reshape(q0, split) q = Transpose(q1) perm=[0,2,1,3]
      k0 = MatMul(x, wk) k1 = Reshape(k0, split) k = Transpose(k1) perm=[0,2,3,1]
      u = MatMul(x, wv) v0 = Add(u, bv) v1 = Reshape(v0, split) v = Transpose(v1) perm=[0,2,1,3]
      s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) z = Transpose(y) perm=[0,2,1,3]
      return z)",
                                     {{"N", 2}});
  EXPECT_THAT(text, HasSubstr("tiercel.value_columns=[16, 6]"));
  EXPECT_THAT(text, Not(HasSubstr("Transpose")));
}

TEST(AttentionHeads, AreJoinedToTheShapeOfTheResidual) {
  for (const std::string sized_by : {"words", "x"}) {
    Graph graph = import_text(R"(
        input words float32[N,H,8] input places float32[N,H,8] input m float32[N,1,1,H]
        const w float32[8,8] const heads int64[2] {-1,4} const rest int64[1] {-1}
        x = Add(words, places) rows = Shape()" +
                              sized_by + R"() end=2
        split = Concat(rows, heads) axis=0 joined = Concat(rows, rest) axis=0
        q0 = MatMul(x, w) q1 = Reshape(q0, split) q = Transpose(q1) perm=[0,2,1,3]
        k0 = MatMul(x, w) k1 = Reshape(k0, split) k = Transpose(k1) perm=[0,2,3,1]
        v0 = MatMul(x, w) v1 = Reshape(v0, split) v = Transpose(v1) perm=[0,2,1,3]
        s = MatMul(q, k) t = Add(s, m) p = Softmax(t) y = MatMul(p, v)
        back = Transpose(y) perm=[0,2,1,3] z = Reshape(back, joined) out = MatMul(z, w)
        return x, out)");
    rewrite_attention(graph);
    EXPECT_TRUE(graph.type(graph.outputs()[0]).is_same_tensor_type(graph.type(graph.outputs()[1])))
        << to_text(graph);
  }
}

}  // namespace
}  // namespace tiercel::testing
