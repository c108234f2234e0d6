// Tensors, conversions between their types, and their files.
#include <gmock/gmock.h>

#include <cmath>

#include "support/tensors.h"
#include "tensor/convert.h"

namespace tiercel::testing {
namespace {

using ::testing::ElementsAre;

TEST(Tensor, BorrowsALargerBufferButNeverASmallerOne) {
  std::vector<float> buffer(7);
  const Tensor tensor = Tensor::borrow(buffer, {2, 3});
  EXPECT_EQ(tensor.data(), buffer.data());
  EXPECT_EQ(tensor.span<float>().size(), 6);
  constexpr ErrorCode kCode = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(fails_with(kCode, {"[2, 4]", "32 bytes", "28"}, [&] {
    Tensor::borrow(buffer, {2, 4});
  }));
  EXPECT_TRUE(fails_with(kCode, {"negative"}, [&] { Tensor::borrow(buffer, {-1}); }));
  EXPECT_TRUE(fails_with(kCode, {"int32", "float32"}, [&] { tensor.span<int32_t>(); }));
  EXPECT_TRUE(fails_with(kCode, {"aligned"}, [&] {
    Tensor::borrow(DType::kFloat32, reinterpret_cast<char*>(buffer.data()) + 1, 8, {1});
  }));
}

TEST(Tensor, HoldsItsOwnerWhileAnyHandleLives) {
  auto owner = std::make_shared<float>(1);
  const std::weak_ptr<float> watcher = owner;
  Value value = Tensor::borrow(DType::kFloat32, owner.get(), sizeof(float), {}, owner);
  owner.reset();
  EXPECT_FALSE(watcher.expired());
  value = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(Convert, EveryHalfSurvivesFloat32AndTiesGoToEven) {
  for (uint32_t bits = 0; bits < 0x7BFF; ++bits) {
    const Float16 half{static_cast<uint16_t>(bits)};
    const Float16 next{static_cast<uint16_t>(bits + 1)};
    const auto low = element_as<float>(DType::kFloat16, &half);
    const float tie = (low + element_as<float>(DType::kFloat16, &next)) / 2;
    const double above_tie = std::nextafter(static_cast<double>(tie), 1e9);
    ASSERT_EQ(element_as<Float16>(DType::kFloat32, &low).bits, bits);
    ASSERT_EQ(element_as<Float16>(DType::kFloat32, &tie).bits, bits + bits % 2);
    ASSERT_EQ(element_as<Float16>(DType::kFloat64, &above_tie).bits, bits + 1);
  }
  const Tensor halves = floats({5}, {1, -0x1p-24F, 65519, 65520, NAN}).to(DType::kFloat16);
  EXPECT_EQ(halves.span<Float16>()[0].bits, 0x3C00);
  EXPECT_TRUE(
      is_close(halves.to(DType::kFloat32), floats({5}, {1, -0x1p-24F, 65504, INFINITY, NAN}), 0));
}

TEST(Convert, FollowsTheRulesOfCast) {
  const Tensor reals = floats({4}, {-1.9F, 0.5F, NAN, 1e30F});
  EXPECT_THAT(reals.to(DType::kInt64).span<int64_t>(), ElementsAre(-1, 0, 0, INT64_MAX));
  EXPECT_THAT(values_of(reals.to(DType::kBool)), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(values_of(int64s({2}, {200, -1}).to(DType::kInt8)), ElementsAre(-56, -1));
  EXPECT_THAT(values_of(floats({2}, {257, 259}).to(DType::kBFloat16)), ElementsAre(256, 260));
}

TEST(TensorFile, KeepsTypeShapeAndElements) {
  const ScratchFolder folder;
  for (const Tensor& tensor : {random_tensor({2, 3}, 1), random_tensor({5}, 2).to(DType::kFloat16),
                               boolean(true), int64s({0, 4}, {})}) {
    for (const char* name : {"t.npy", "t.PB"}) {
      save_tensor(folder.path() / name, tensor);
      EXPECT_TRUE(is_close(load_tensor(folder.path() / name), tensor, 0));
    }
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST(TensorFile, ReadsBigEndianColumnMajorNpyAndRefusesAShortOne) {
  using namespace std::string_literals;
  const ScratchFolder folder;
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
  const std::string start = "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header;
  EXPECT_THAT(values_of(load_tensor(folder.write("a.npy", start + "\0\1\0\4\0\2\0\5\0\3\0\6"s))),
              ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_TRUE(fails_with(ErrorCode::kInvalidFile, {"b.npy", "12 bytes", "found 2"},
                         [&] { load_tensor(folder.write("b.npy", start + "\0\1"s)); }));
}

}  // namespace
}  // namespace tiercel::testing
