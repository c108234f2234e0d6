// The hard parts of the design: free sizes, control flow, sizes that depend on data, and sequences.
#include <gmock/gmock.h>

#include "support/compiled.h"
#include "support/model_text.h"
#include "support/networks.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(FreeSizes, OneProgramServesEveryBatchAndPictureSize) {
  int compilations = 0;
  const Session session(onnx_from_text(kPictureNetwork),
                        {.log_level = LogLevel::kInfo, .log_sink = [&](const LogMessage& message) {
                           compilations += message.text.starts_with("compiled") ? 1 : 0;
                         }});
  Compiled oracle(kPictureNetwork, reference());
  for (const Shape& size : {Shape{1, 16, 16}, {3, 9, 31}, {2, 40, 5}, {0, 8, 8}, {1, 16, 16}}) {
    const auto inputs =
        random_inputs(session.model(), {{"N", size[0]}, {"H", size[1]}, {"W", size[2]}});
    EXPECT_TRUE(is_close(session.run(inputs), oracle.run(inputs), 1e-5)) << to_string(size);
  }
  EXPECT_EQ(compilations, 1);
}

TEST(FreeSizes, AreAllKnownWhenARunStarts) {
  const Compiled compiled(kPictureNetwork);
  for (const Step& step : compiled.program().steps) {
    EXPECT_FALSE(step.late) << step.origin.text;
  }
  EXPECT_THAT(compiled.text(), Not(HasSubstr("Shape(")));
}

TEST(FreeSizes, OfOneNameMayDiffer) {
  Compiled compiled("input a float32[N] input b float32[N] c = Concat(a, b) axis=0 return c");
  EXPECT_THAT(values_of(compiled.run({{"a", floats({1}, {1})}, {"b", floats({2}, {2, 3})}})[0]),
              ElementsAre(1, 2, 3));
}

TEST(FreeSizes, ThatAreZeroInAReshapeCopyTheInputs) {
  Compiled compiled(R"(
      input x float32[A,B]  input like float32[C]  const rest int64[1] {-1}
      size = Shape(like)
      target = Concat(size, rest) axis=0
      y = Reshape(x, target)
      return y)");
  const auto shape_for = [&](int64_t c) {
    return compiled.run(random_inputs(compiled.model(), {{"A", 2}, {"B", 6}, {"C", c}}))[0]
        .tensor()
        .shape();
  };
  EXPECT_THAT(shape_for(4), ElementsAre(4, 3));
  EXPECT_THAT(shape_for(0), ElementsAre(2, 6));
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"Reshape", "[2, 6]", "[5, -1]"},
                         [&] { shape_for(5); }));
  EXPECT_THAT(shape_for(3), ElementsAre(3, 4));
}

TEST(FreeSizes, UnknownRanksWork) {
  Compiled compiled("input x float32 y = Relu(x) z = Transpose(y) return z");
  EXPECT_TRUE(is_close(compiled.run({{"x", floats({}, {-1})}})[0].tensor(), floats({}, {0}), 0));
  EXPECT_TRUE(is_close(compiled.run({{"x", floats({2, 2}, {1, -2, 3, 4})}})[0].tensor(),
                       floats({2, 2}, {1, 3, 0, 4}), 0));
}

TEST(ControlFlow, BranchesCaptureValuesAndMayDifferInShape) {
  Compiled compiled(R"(
      input c bool[]  input x float32[N]  const k float32[1] {10}
      y = If(c) then_branch={ t = Concat(x, k) axis=0 return t } else_branch={ return x }
      z = Neg(y)
      return z)");
  EXPECT_THAT(values_of(compiled.run({{"c", boolean(true)}, {"x", floats({2}, {1, 2})}})[0]),
              ElementsAre(-1, -2, -10));
  EXPECT_THAT(values_of(compiled.run({{"c", boolean(false)}, {"x", floats({1}, {5})}})[0]),
              ElementsAre(-5));
}

TEST(ControlFlow, ABranchThatCannotWorkFailsOnlyIfTaken) {
  Compiled compiled(R"(
      input c bool[]  input x float32[2]  const axes int64[1] {0}
      y = If(c) then_branch={ t = Squeeze(x, axes) return t } else_branch={ return x }
      return y)");
  const Tensor x = floats({2}, {1, 2});
  EXPECT_THAT(values_of(compiled.run({{"c", boolean(false)}, {"x", x}})[0]), ElementsAre(1, 2));
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"If", "Squeeze", "size 1"}, [&] {
    compiled.run({{"c", boolean(true)}, {"x", x}});
  }));
}

TEST(ControlFlow, ALoopEndsByItsCountOrItsCondition) {
  Compiled compiled(kDoublingLoop);
  const auto run = [&](int64_t trips, float limit) {
    return compiled.run({{"x", floats({2}, {1, 2})},
                         {"trips", int64s({}, {trips})},
                         {"limit", floats({}, {limit})}});
  };
  EXPECT_THAT(values_of(run(2, 100)["last"]), ElementsAre(4, 8));
  EXPECT_THAT(values_of(run(99, 20)["sums"]), ElementsAre(6, 12, 24));
  EXPECT_THAT(values_of(run(0, 20)["last"]), ElementsAre(1, 2));
  EXPECT_THAT(run(0, 20)["sums"].tensor().shape(), ElementsAre(0));
}

TEST(ControlFlow, CarriedValuesMayGrowSwapAndChangeRank) {
  Compiled compiled(R"(
      input a float32[1]  input b float32[1]  const trips int64[] {3}  const axes int64[1] {0}
      long, p, q, deep = Loop(trips, _, a, a, b, a) body={
        input i int64[]  input go bool[]
        input list float32  input left float32  input right float32  input nested float32
        longer = Concat(list, right) axis=0
        deeper = Unsqueeze(nested, axes)
        return go, longer, right, left, deeper
      }
      return long, p, q, deep)");
  const Results results = compiled.run({{"a", floats({1}, {1})}, {"b", floats({1}, {2})}});
  EXPECT_THAT(values_of(results["long"]), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(values_of(results["p"]), ElementsAre(2));
  EXPECT_THAT(values_of(results["q"]), ElementsAre(1));
  EXPECT_THAT(results["deep"].tensor().shape(), ElementsAre(1, 1, 1, 1));
}

TEST(LateSizes, FollowTheDataThroughLaterNodes) {
  Compiled compiled(R"(
      input x float32[4]
      where = NonZero(x)
      picked = Gather(x, where)
      total = ReduceSum(picked) keepdims=0
      return where, total)");
  const Results some = compiled.run({{"x", floats({4}, {0, 5, 0, 7})}});
  EXPECT_TRUE(is_close(some["where"].tensor(), int64s({1, 2}, {1, 3}), 0));
  EXPECT_THAT(values_of(some["total"]), ElementsAre(12));
  const Results none = compiled.run({{"x", floats({4}, {0, 0, 0, 0})}});
  EXPECT_THAT(none["where"].tensor().shape(), ElementsAre(1, 0));
  EXPECT_THAT(values_of(none["total"]), ElementsAre(0));
  EXPECT_THAT(values_of(compiled.run({{"x", floats({4}, {1, 1, 1, 1})}})["total"]), ElementsAre(4));
}

TEST(Sequences, GoInAndOutWithoutCopyingElements) {
  const Session session(onnx_from_text(R"(
      input list sequence<float32>  input at int64[]
      picked = SequenceAt(list, at)
      negated = Neg(picked)
      longer = SequenceInsert(list, negated)
      return longer)"));
  const Tensor first = floats({2}, {1, 2});
  const Value list = Value::sequence({first, floats({}, {3})});
  const Results results = session.run({{"list", list}, {"at", int64s({}, {-2})}});
  ASSERT_EQ(results[0].elements().size(), 3);
  EXPECT_EQ(results[0].elements()[0].tensor().data(), first.data());
  EXPECT_THAT(values_of(results[0].elements()[2]), ElementsAre(-1, -2));
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"SequenceAt", "-2 to 1", "[2]"}, [&] {
    session.run({{"list", list}, {"at", int64s({}, {2})}});
  }));
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"'list'[0]", "float32", "int64"}, [&] {
    session.run({{"list", Value::sequence({int64s({}, {1})})}, {"at", int64s({}, {0})}});
  }));
}

}  // namespace
}  // namespace tiercel::testing
