// Strings, sequences, maps and optionals through the C++ API.
#include <gmock/gmock.h>

#include "support/model_text.h"
#include "support/tensors.h"
#include "tensor/value_access.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;
using Texts = std::vector<std::string>;
constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

Tensor strings(const Texts& texts) {
  return Tensor::borrow(texts, {std::ssize(texts)}).to(DType::kString);
}

Texts texts_of(const Value& value) {
  return {value.span<std::string>().begin(), value.span<std::string>().end()};
}

TEST(Strings, ConvertToNumbersAndBack) {
  EXPECT_THAT(texts_of(floats({4}, {0.1F, -3, 1e20F, -INFINITY}).to(DType::kString)),
              ElementsAre("0.1", "-3", "1e+20", "-INF"));
  const Tensor parsed = strings({"9007199254740993", " +7 ", "-2.9"}).to(DType::kInt64);
  EXPECT_THAT(std::vector(parsed.span<int64_t>().begin(), parsed.span<int64_t>().end()),
              ElementsAre(9007199254740993, 7, -2));
  EXPECT_TRUE(fails_with(kInvalid, {"'1,5'"}, [] { strings({"1,5"}).to(DType::kFloat32); }));
}

TEST(Strings, MayBeFedBackThroughOneBuffer) {
  const Session session(onnx_from_text(
      "input x string[3]  const order int64[3] {2,0,1}  y = Gather(x, order)  return y, x"));
  Texts texts{std::string(40, 'a'), "b", ""};
  Binding binding(session);
  binding.bind_input("x", Tensor::borrow(texts, {3}));
  binding.bind_output("y", Tensor::borrow(texts, {3}));
  session.run(binding);
  EXPECT_THAT(texts_of(binding.output("x")), ElementsAre(std::string(40, 'a'), "b", ""));
  session.run(binding);
  EXPECT_THAT(texts, ElementsAre("b", "", std::string(40, 'a')));
}

TEST(PackedTensor, HasTheFirstElementInTheLowestBits) {
  const Tensor packed = int64s({3}, {1, -2, 7}).to(DType::kInt4);
  ASSERT_EQ(packed.byte_size(), 2);
  const auto* bytes = static_cast<const uint8_t*>(packed.data());
  EXPECT_THAT(std::vector(bytes, bytes + 2), ElementsAre(0xE1, 0x07));
  EXPECT_THAT(values_of(packed), ElementsAre(1, -2, 7));
}

TEST(Map, RefusesKeysAndValuesThatDoNotPair) {
  const Tensor two = floats({2}, {1, 2});
  EXPECT_TRUE(fails_with(kInvalid, {"int64 or string", "float32"}, [&] { Value::map(two, two); }));
  EXPECT_TRUE(fails_with(kInvalid, {"'a' twice"}, [&] { Value::map(strings({"a", "a"}), two); }));
  EXPECT_TRUE(fails_with(kInvalid, {"1 keys", "[2]"}, [&] { Value::map(strings({"a"}), two); }));
  EXPECT_TRUE(fails_with(kInvalid, {"1 keys", "found 0"},
                         [&] { Value::map(int64s({1}, {4}), Value::sequence({})); }));
}

TEST(Sequence, AppendingTwiceToOneGivesTwoThatDiffer) {
  const Value base = ValueAccess::append(Value::sequence({}), floats({}, {1}));
  const Value left = ValueAccess::append(base, floats({}, {2}));
  const Value right = ValueAccess::append(base, floats({}, {3}));
  EXPECT_EQ(base.elements().size(), 1);
  EXPECT_EQ(left.elements().data(), base.elements().data());
  EXPECT_THAT(values_of(left.elements()[1]), ElementsAre(2));
  EXPECT_THAT(values_of(right.elements()[1]), ElementsAre(3));
}

TEST(NestedInput, IsCheckedWithThePathToTheFault) {
  const Session session(
      onnx_from_text("input x sequence<map<string,sequence<float32>>>  y = Identity(x)  return y"));
  const auto with_map = [&](const Value& map) {
    return [=] { session.run({{"x", Value::sequence({map})}}); };
  };
  const auto holding = [](const Value& value) {
    return Value::map(strings({"key"}), Value::sequence({value}));
  };
  const Tensor one = floats({1}, {1});
  EXPECT_TRUE(fails_with(kInvalid, {"input 'x' has the wrong kind of value", "float32[1]"}, [&] {
    session.run({{"x", one}});
  }));
  EXPECT_TRUE(
      fails_with(kInvalid, {"'x'[0] has the wrong kind of sequence element"}, with_map(one)));
  EXPECT_TRUE(fails_with(kInvalid, {"'x'[0] has the wrong map key type", "string", "int64"},
                         with_map(Value::map(int64s({1}, {1}), one))));
  EXPECT_TRUE(fails_with(kInvalid, {"'x'[0] has the wrong map value type"},
                         with_map(Value::map(strings({"key"}), one))));
  EXPECT_TRUE(
      fails_with(kInvalid, {"'x'[0]['key'] has the wrong map value type"}, with_map(holding(one))));
  EXPECT_TRUE(fails_with(kInvalid, {"'x'[0]['key'][1] has the wrong element type", "int64[1]"},
                         with_map(holding(Value::sequence({one, int64s({1}, {1})})))));

  const Results results = session.run({{"x", Value::sequence({holding(Value::sequence({one}))})}});
  EXPECT_EQ(results[0].elements()[0].values().elements()[0].elements()[0].tensor().data(),
            one.data());
}

TEST(OptionalInput, TakesItsContentOrNothing) {
  const Session session(onnx_from_text(
      "input x optional<float32>  has = OptionalHasElement(x)  y = Identity(x)  return has, y"));
  EXPECT_THAT(values_of(session.run({{"x", floats({1}, {5})}})["y"]), ElementsAre(5));
  EXPECT_THAT(values_of(session.run({{"x", Value()}})["has"]), ElementsAre(0));
  Binding binding(session);
  EXPECT_TRUE(fails_with(kInvalid, {"no run"}, [&] { binding.output("y"); }));
  session.run(binding);
  EXPECT_EQ(binding.output("y").kind(), ValueKind::kNone);
}

}  // namespace
}  // namespace tiercel::testing
