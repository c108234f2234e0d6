// Chains of elementwise nodes in the IR's text, and their portable kernel beside the nodes alone.
#include <gmock/gmock.h>

#include "ir/text.h"
#include "ops/chain.h"
#include "passes/passes.h"
#include "support/compiled.h"
#include "tensor/convert.h"

namespace tiercel::testing {
namespace {

constexpr std::string_view kDiamond = R"(
    input x float32[N,4]  input z float32[4]
    a = Neg(z)  b = Add(x, a)  c = Erf(b)  d = Less(c, x)  y = Where(d, b, c)
    return y)";

std::string merged(std::string_view text, NodePredicate is_chosen) {
  Graph graph = import_text(text);
  merge_chains(graph, is_chosen);
  return to_text(graph);
}

TEST(Chains, TakeInDiamonds) {
  EXPECT_EQ(merged(kDiamond, [](const Node&) { return true; }),
            "y = tiercel.Chain(x, z) links=[Neg, Add, Erf, Less, Where] tiercel.prepared=...\n"
            "return y\n");
}

TEST(Chains, EndAtANodeThatIsNotChosen) {
  EXPECT_EQ(merged(kDiamond, [](const Node& node) { return node.op != "Erf"; }),
            "b = tiercel.Chain(x, z) links=[Neg, Add] tiercel.prepared=...\n"
            "c = Erf(b)\n"
            "y = tiercel.Chain(b, c, x) links=[Less, Where] tiercel.prepared=...\n"
            "return y\n");
}

TEST(Chains, LeaveTheNodesIfTheChainIsNotChosen) {
  EXPECT_EQ(merged(kDiamond, [](const Node& node) { return node.op != kChainOp; }),
            to_text(import_text(kDiamond)));
}

TEST(Chains, ComputeWhatTheirLinksDo) {
  constexpr std::string_view kConstants = R"(
      const x float32[700,4]  const z float32[4]
      a = Neg(z)  b = Add(x, a)  h = Cast(b) to=10  c = Cast(h) to=1
      d = Less(c, x)  y = Where(d, b, c)
      return y)";
  const auto folded = [&](bool merges) {
    Graph graph = import_text(kConstants);
    merge_chains(graph, [&](const Node&) { return merges; });
    EXPECT_EQ(graph.schedule().size(), merges ? 1 : 6);
    fold_constants(graph);
    return to_vector<float>(graph.value(graph.outputs()[0]).constant);
  };
  const std::vector<float> expected = folded(false);
  ASSERT_EQ(expected.size(), 700 * 4);
  EXPECT_EQ(folded(true), expected);
}

}  // namespace
}  // namespace tiercel::testing
