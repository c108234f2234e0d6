// Operators that the caller registers.
#include <gmock/gmock.h>

#include "support/model_text.h"
#include "support/tensors.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;
using Inputs = std::span<const Tensor>;
using Outputs = std::span<Tensor>;
using Types = std::span<const TensorType>;

std::vector<TensorType> like_first(const NodeAttributes& /*attributes*/, Types inputs) {
  return {inputs[0]};
}

/// y = x * factor, plus the third input if there is one.
CustomOperator scaling(const std::string& name = "Scaling") {
  return {"", name, like_first, [](const NodeAttributes& attributes, Inputs in, Outputs out) {
            const float shift = in.size() > 2 ? in[2].span<float>()[0] : 0;
            for (size_t i = 0; i < in[0].size(); ++i) {
              out[0].mutable_span<float>()[i] =
                  in[0].span<float>()[i] * std::get<float>(attributes.at("factor")) + shift;
            }
          }};
}

Session session_with(const CustomOperator& custom, const std::string& text) {
  return Session(onnx_from_text(text), {.threads = 1, .custom_operators = {custom}});
}

TEST(CustomOperator, FollowsChangingSizesBetweenOtherNodes) {
  const Session session = session_with(scaling(), R"(
      input x float32[N]  const s float32[1] {10}
      a = Neg(x)  b = Scaling(a, _, s) factor=2.0  y = Relu(b)  return y)");
  EXPECT_THAT(values_of(session.run({{"x", floats({2}, {1, 6})}})[0]), ElementsAre(8, 0));
  EXPECT_THAT(values_of(session.run({{"x", floats({3}, {0, 2, 3})}})[0]), ElementsAre(10, 6, 4));
  EXPECT_THAT(values_of(session.run({{"x", floats({0}, {})}})[0]), ElementsAre());
}

TEST(CustomOperator, ReplacesAStandardOneAlsoInABranch) {
  const Session session = session_with(scaling("Relu"), R"(
      input x float32[2]  input c bool[]
      y = If(c) then_branch={ a = Relu(x) factor=3.0 return a } else_branch={ return x }
      return y)");
  EXPECT_THAT(values_of(session.run({{"x", floats({2}, {1, -2})}, {"c", boolean(true)}})[0]),
              ElementsAre(3, -6));
}

TEST(CustomOperator, MaySizeAnOutputByItsDataAndUseStrings) {
  const CustomOperator letters{
      "", "Letters",
      [](const NodeAttributes&, Types) {
        return std::vector<TensorType>{{DType::kString, Shape{-1}}, {DType::kInt64, Shape{}}};
      },
      [](const NodeAttributes&, Inputs in, Outputs out) {
        const std::string& word = in[0].span<std::string>()[0];
        out[0] = Tensor::zeros(DType::kString, {std::ssize(word)});
        std::copy(word.begin(), word.end(), out[0].mutable_span<std::string>().begin());
        out[1].mutable_span<int64_t>()[0] = std::ssize(word);
      }};
  const Session session =
      session_with(letters, "input x string[1]  a = Letters(x)  y = Concat(a, x) axis=0  return y");
  const std::vector<std::string> word{"owl"};
  const Results results = session.run({{"x", Tensor::borrow(word, {1})}});
  EXPECT_THAT(
      std::vector(results[0].span<std::string>().begin(), results[0].span<std::string>().end()),
      ElementsAre("o", "w", "l", "owl"));
}

TEST(CustomOperator, FaultsNameTheNode) {
  const std::string model = "input x float32[N]  y = Scaling(x)  return y";
  const auto running = [&](const CustomOperator& custom) {
    return [=] { session_with(custom, model).run({{"x", floats({1}, {1})}}); };
  };
  CustomOperator broken = scaling();
  broken.kernel = [](const NodeAttributes&, Inputs, Outputs) { throw std::runtime_error("oops"); };
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"Scaling", "'y'", "oops"}, running(broken)));
  broken.kernel = [](const NodeAttributes&, Inputs, Outputs out) { out[0] = floats({2}, {1, 2}); };
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"'y'", "float32[1]", "found float32[2]"},
                         running(broken)));
  broken.shape_rule = [](const NodeAttributes&, Types) { return std::vector<TensorType>(); };
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidModel, {"'y'", "1 types, found 0"}, running(broken)));
  broken.kernel = nullptr;
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, {"Scaling", "kernel"}, running(broken)));
}

TEST(CustomOperator, CountsAsSupportedInASummary) {
  const Model model(onnx_from_text("input x float32[1]  y = Scaling(x)  return y"));
  EXPECT_THAT(model.summarize().unsupported, ElementsAre(::testing::HasSubstr("Scaling")));
  EXPECT_THAT(model.summarize({}, {scaling()}).unsupported, ElementsAre());
}

}  // namespace
}  // namespace tiercel::testing
