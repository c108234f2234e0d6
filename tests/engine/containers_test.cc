// Conversions between Values and C++'s containers.
#include "tiercel/containers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <complex>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace tiercel {
namespace {

using ::testing::ElementsAre;
using Scores = std::map<std::string, float>;

template <class Native>
void expect_round_trip(const Native& native, ValueKind kind) {
  EXPECT_EQ(to_value(native).kind(), kind);
  EXPECT_EQ(from_value<Native>(to_value(native)), native);
  EXPECT_EQ(from_value<Native>(to_value(Native(native))), native);
}

template <class Native>
std::string refusal(const Value& value) {
  try {
    from_value<Native>(value, "y");
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kInvalidArgument);
    return error.what();
  }
  return "accepted";
}

TEST(Containers, ScalarsAreTensorsOfRankZero) {
  expect_round_trip(1.5F, ValueKind::kTensor);
  expect_round_trip(true, ValueKind::kTensor);
  expect_round_trip(int64_t{1} << 60, ValueKind::kTensor);
  expect_round_trip(std::complex<double>(1, -2), ValueKind::kTensor);
  expect_round_trip(std::string("a\0\xff", 3), ValueKind::kTensor);
  EXPECT_EQ(to_value(uint8_t{7}).tensor().dtype(), DType::kUint8);
  EXPECT_EQ(to_value("cat").tensor().shape(), Shape{});
  EXPECT_THAT(to_value(std::string_view("cat")).span<std::string>(), ElementsAre("cat"));
}

TEST(Containers, VectorsOfScalarsAreTensorsOfRankOne) {
  expect_round_trip(std::vector<double>{1, 2}, ValueKind::kTensor);
  expect_round_trip(std::vector<bool>{true, false, true}, ValueKind::kTensor);
  expect_round_trip(std::vector<std::string>{"", "dog"}, ValueKind::kTensor);
  expect_round_trip(std::vector<std::string>{}, ValueKind::kTensor);
  EXPECT_EQ(to_value(std::vector<int>{}).tensor().shape(), Shape{0});
  EXPECT_EQ(from_value<std::vector<float>>(Tensor::zeros(DType::kFloat32, {2, 3})).size(), 6);
}

TEST(Containers, NestAtWill) {
  expect_round_trip(std::vector<std::vector<int>>{{1, 2}, {}}, ValueKind::kSequence);
  expect_round_trip(std::vector<Scores>{{{"a", 1}, {"", 2}}, {}}, ValueKind::kSequence);
  expect_round_trip(std::vector<Scores>{}, ValueKind::kSequence);
  expect_round_trip(std::map<int64_t, std::string>{{-1, "x"}}, ValueKind::kMap);
  expect_round_trip(std::unordered_map<int64_t, bool>{{4, true}, {2, false}}, ValueKind::kMap);
  expect_round_trip(std::optional<float>(), ValueKind::kNone);
  expect_round_trip(std::optional<Scores>(Scores{}), ValueKind::kMap);
  using Deep = std::map<int64_t, std::vector<std::optional<std::map<std::string, Scores>>>>;
  const std::map<std::string, Scores> inner{{"k", Scores{{"a", 3}}}};
  expect_round_trip(Deep{{1, {inner, std::nullopt}}, {2, {}}}, ValueKind::kMap);
  EXPECT_EQ(to_value(std::nullopt).kind(), ValueKind::kNone);
}

TEST(Containers, TensorsAreSharedBothWays) {
  const Tensor tensor = Tensor::zeros(DType::kFloat32, {2, 3});
  using Nested = std::map<std::string, std::vector<std::optional<Tensor>>>;
  const Nested nested{{"a", {tensor}}};
  const Nested back = from_value<Nested>(to_value(nested));
  EXPECT_EQ(back.at("a").at(0).value_or(Tensor()).data(), tensor.data());
  EXPECT_EQ(from_value<std::span<const float>>(tensor).data(), tensor.data());
}

TEST(Containers, AnRvalueIsTakenOverAnLvalueCopiedAndASpanViewed) {
  std::map<int64_t, std::vector<std::vector<float>>> nested{{5, {{1, 2, 3}}}};
  const std::vector<float>& numbers = nested[5][0];
  const void* address = numbers.data();
  const auto address_in = [](const Value& map) {
    return map.values().elements()[0].elements()[0].tensor().data();
  };
  const Value copy = to_value(nested);
  EXPECT_NE(address_in(copy), address);
  EXPECT_THAT(numbers, ElementsAre(1, 2, 3));
  EXPECT_EQ(to_value(std::span(numbers)).tensor().data(), address);
  EXPECT_EQ(address_in(to_value(std::move(nested))), address);
}

TEST(Containers, AMapsScalarsMayBeTakenAsTensors) {
  using Tensors = std::map<int64_t, Tensor>;
  const auto words =
      from_value<Tensors>(to_value(std::map<int64_t, std::string>{{1, "a"}, {2, "b"}}));
  EXPECT_THAT(words.at(2).span<std::string>(), ElementsAre("b"));
  EXPECT_EQ(words.at(2).shape(), Shape{});

  const Tensor keys = to_value(std::vector<int64_t>{7, 8, 9}).tensor();
  const Tensor nibbles = to_value(std::vector<int8_t>{1, -2, 3}).tensor().to(DType::kInt4);
  for (const auto& [key, tensor] : from_value<Tensors>(Value::map(keys, nibbles))) {
    EXPECT_EQ(tensor.dtype(), DType::kInt4);
    EXPECT_EQ(from_value<int8_t>(tensor.to(DType::kInt8)), key == 8 ? -2 : key - 6);
  }
  const Value boxed = to_value(std::map<std::string, Tensor>{{"a", to_value(2.0F).tensor()}});
  EXPECT_EQ(from_value<Scores>(boxed), (Scores{{"a", 2}}));
}

TEST(Containers, EachOfAMapsPackedScalarsCostsTheSame) {
  constexpr int64_t kCount = 100'001;
  std::vector<int64_t> keys;
  std::vector<uint8_t> numbers;
  for (int64_t key = 0; key < kCount; ++key) {
    keys.push_back(key);
    numbers.push_back(key % 3);
  }
  const Value map =
      Value::map(to_value(keys).tensor(), to_value(numbers).tensor().to(DType::kUint2));
  std::vector<uint8_t> found;
  for (const auto& [key, tensor] : from_value<std::map<int64_t, Tensor>>(map)) {
    found.push_back(from_value<uint8_t>(tensor.to(DType::kUint8)));
  }
  EXPECT_EQ(found, numbers);
}

TEST(Containers, ErrorsGiveThePathToTheFault) {
  using Rows = std::vector<Scores>;
  const Value good = to_value(Scores{});
  const auto rows = [&](const Value& second) { return Value::sequence({good, second}); };
  EXPECT_EQ(refusal<Rows>(good), "y has the wrong kind of value: expected sequence, found map");
  EXPECT_EQ(refusal<Rows>(rows(Value())),
            "y[1] has the wrong kind of sequence element: expected map, found nothing");
  EXPECT_EQ(refusal<Rows>(rows(to_value(std::map<int64_t, float>{}))),
            "y[1] has the wrong map key type: expected string, found int64");
  EXPECT_EQ(refusal<Rows>(rows(to_value(std::map<std::string, double>{{"key", 1}}))),
            "y[1]['key'] has the wrong map value type: expected float32, found float64");
  EXPECT_EQ(refusal<Rows>(rows(to_value(std::map<std::string, Scores>{{"key", {}}}))),
            "y[1]['key'] has the wrong map value type: expected tensor, found map");
  EXPECT_EQ(refusal<std::vector<std::vector<float>>>(Value::sequence({to_value(1)})),
            "y[0] has the wrong element type: expected float32, found int32");
  EXPECT_EQ(refusal<float>(to_value(std::vector<float>{1, 2})),
            "y has the wrong shape: expected one element, found [2]");
}

}  // namespace
}  // namespace tiercel
