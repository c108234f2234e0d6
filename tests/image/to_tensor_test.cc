#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <string>
#include <vector>

#include "tiercel/error.h"
#include "tiercel/picture.h"

namespace tiercel {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

ValueInfo input_of(const Shape& shape, DType dtype = DType::kFloat32) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) {
    dimensions.push_back({size, ""});
  }
  return {"x", {ValueKind::kTensor, dtype, dimensions, nullptr}};
}

PictureFormat format_of(const ValueInfo& input,
                        const std::map<std::string, std::string>& properties = {}) {
  ModelMetadata metadata;
  metadata.properties = properties;
  return default_picture_format(input, metadata);
}

std::vector<float> values_of(const Picture& picture, const ValueInfo& input,
                             const PictureFormat& format = {}) {
  const Tensor tensor = to_tensor(picture, input, format).to(DType::kFloat32);
  return {tensor.span<float>().begin(), tensor.span<float>().end()};
}

// One channel of a gray picture, fitted to the size.
std::vector<float> fitted(const Picture& picture, int64_t width, int64_t height) {
  std::vector<float> values = values_of(picture, input_of({1, 3, height, width}));
  values.resize(width * height);
  return values;
}

Picture two_pixels() { return {ChannelOrder::kRgb, 2, 1, {0, 51, 102, 153, 204, 255}}; }

TEST(PictureFormat, DefaultsToPlanarBgrUpTo255) {
  const PictureFormat format = format_of(input_of({1, 3, 8, 8}));
  EXPECT_EQ(format.order, ChannelOrder::kBgr);
  EXPECT_EQ(format.layout, PictureLayout::kNchw);
  EXPECT_EQ(format.range, PixelRange::kZeroTo255);
}

TEST(PictureFormat, ReadsMetadataInAnyCase) {
  const PictureFormat format = format_of(
      input_of({1, 3, 8, 8}),
      {{"image.bitmappixelformat", "RGB8"}, {"IMAGE.NominalPixelRange", "normalized_1_1"}});
  EXPECT_EQ(format.order, ChannelOrder::kRgb);
  EXPECT_EQ(format.range, PixelRange::kMinusOneToOne);
}

TEST(PictureFormat, TheInputsTypeComesFirst) {
  EXPECT_EQ(format_of(input_of({1, 1, 8, 8}), {{"Image.BitmapPixelFormat", "Rgb8"}}).order,
            ChannelOrder::kGray);
  EXPECT_EQ(format_of(input_of({1, 8, 8, 1})).order, ChannelOrder::kGray);
  EXPECT_EQ(format_of(input_of({-1, -1, -1, 3})).layout, PictureLayout::kNhwc);
  EXPECT_EQ(format_of(input_of({1, 3, 3, 3})).layout, PictureLayout::kNchw);
  const ValueInfo bytes = input_of({1, 3, 8, 8}, DType::kUint8);
  EXPECT_EQ(format_of(bytes, {{"Image.NominalPixelRange", "Normalized_0_1"}}).range,
            PixelRange::kZeroTo255);
}

TEST(PictureFormat, RefusesMetadataThatItCannotHonour) {
  for (const char* key : {"Image.BitmapPixelFormat", "Image.ColorSpaceGamma"}) {
    const auto derive = [&] { format_of(input_of({1, 3, 8, 8}), {{key, "Linear"}}); };
    EXPECT_THAT(derive, ThrowsMessage<Error>(HasSubstr(key)));
  }
}

TEST(PictureToTensor, OrdersAndLaysOutChannels) {
  const ValueInfo free = input_of({-1, -1, -1, -1});
  EXPECT_THAT(values_of(two_pixels(), free), ElementsAre(102, 255, 51, 204, 0, 153));
  EXPECT_THAT(values_of(two_pixels(), free, {.order = ChannelOrder::kRgb}),
              ElementsAre(0, 153, 51, 204, 102, 255));
  EXPECT_THAT(values_of(two_pixels(), free, {.layout = PictureLayout::kNhwc}),
              ElementsAre(102, 51, 0, 255, 204, 153));
  EXPECT_THAT(values_of({ChannelOrder::kBgr, 1, 1, {1, 2, 3}}, free), ElementsAre(1, 2, 3));
  EXPECT_EQ(to_tensor(two_pixels(), free, {}).shape(), (Shape{1, 3, 1, 2}));
}

TEST(PictureToTensor, AppliesRangeThenMeanAndDeviationByColour) {
  const ValueInfo input = input_of({1, 3, 1, 2});
  const auto near = [](const std::vector<float>& expected) {
    return Pointwise(FloatNear(1e-4), expected);
  };
  EXPECT_THAT(values_of(two_pixels(), input, {.range = PixelRange::kMinusOneToOne}),
              near({-0.2, 1, -0.6, 0.6, -1, 0.2}));
  EXPECT_THAT(values_of(two_pixels(), input, {.range = PixelRange::kSixteenTo235}),
              near({103.6, 235, 59.8, 191.2, 16, 147.4}));
  const PictureFormat format{
      .range = PixelRange::kZeroToOne, .mean = {1, 0, 0}, .deviation = {1, 1, 2}};
  EXPECT_THAT(values_of(two_pixels(), input, format), near({0.2, 0.5, 0.2, 0.8, -1, -0.4}));
}

TEST(PictureToTensor, GivesTheInputsElementType) {
  for (const DType dtype : {DType::kFloat16, DType::kUint8}) {
    const ValueInfo input = input_of({1, 3, 1, 2}, dtype);
    EXPECT_EQ(to_tensor(two_pixels(), input, {}).dtype(), dtype);
    EXPECT_THAT(values_of(two_pixels(), input), ElementsAre(102, 255, 51, 204, 0, 153));
  }
}

TEST(PictureToTensor, GrayIsTruncatedAsInWindowsMl) {
  const ValueInfo input = input_of({1, 1, 1, -1});
  const PictureFormat gray{.order = ChannelOrder::kGray};
  EXPECT_THAT(values_of(two_pixels(), input, gray), ElementsAre(43, 196));

  std::vector<uint8_t> levels(256);
  std::iota(levels.begin(), levels.end(), 0);
  const std::vector<float> values = values_of({ChannelOrder::kGray, 256, 1, levels}, input, gray);
  int lowered = 0;
  for (const uint8_t level : levels) {
    lowered += static_cast<int>(values[level] == static_cast<float>(level - 1));
  }
  EXPECT_EQ(lowered, 23);
}

TEST(PictureToTensor, CropsAroundTheCentreWithExactPixels) {
  EXPECT_THAT(fitted({ChannelOrder::kGray, 5, 1, {1, 90, 3, 70, 5}}, 2, 1), ElementsAre(90, 3));
  EXPECT_THAT(fitted({ChannelOrder::kGray, 1, 5, {1, 90, 3, 70, 5}}, 1, 3), ElementsAre(90, 3, 70));
  EXPECT_THAT(fitted({ChannelOrder::kGray, 1, 1, {9}}, 50, 2), Each(9));
}

TEST(PictureToTensor, EnlargesLinearly) {
  EXPECT_THAT(fitted({ChannelOrder::kGray, 2, 1, {0, 200}}, 4, 2),
              ElementsAre(0, 50, 150, 200, 0, 50, 150, 200));
}

TEST(PictureToTensor, ShrinksWithoutAliasing) {
  // Sampling every ninth pixel of a chessboard would give black and white, not their mean.
  std::vector<uint8_t> board(45 * 45);
  for (size_t index = 0; index < board.size(); index += 2) {
    board[index] = 255;
  }
  EXPECT_THAT(fitted({ChannelOrder::kGray, 45, 45, board}, 5, 5), Each(FloatNear(127.5, 1)));
}

TEST(PictureToTensor, SaysWhyAnInputCannotTakeAPicture) {
  struct Case {
    ValueInfo input;
    PictureFormat format;
    std::string message;
  };
  const std::vector<Case> cases = {
      {input_of({3, 2}), {}, "input 'x': a picture needs a tensor of rank 4, found rank 2"},
      {input_of({1, 3, 2, 2}, DType::kInt64), {}, "found int64"},
      {input_of({4, 3, 2, 2}), {}, "expected a batch of 4"},
      {input_of({1, 5, 2, 2}), {}, "expected 5 channels"},
      {input_of({1, 3, 0, 2}), {}, "found 2x0"},
      {input_of({1, 3, 1LL << 40, 1LL << 40}), {}, "expected at most"},
      {input_of({1, 3, 2, 2}), {.deviation = {1, 0, 1}}, "deviation above 0"},
      {input_of({1, 1, 2, 2}), {.order = ChannelOrder::kGray, .mean = {1, 2, 3}}, "one mean"},
      {input_of({1, 3, 2, 2}, DType::kUint8), {.range = PixelRange::kZeroToOne}, "for uint8"},
  };
  for (const Case& refused : cases) {
    EXPECT_THAT([&] { to_tensor(two_pixels(), refused.input, refused.format); },
                ThrowsMessage<Error>(HasSubstr(refused.message)));
  }
}

TEST(Picture, RefusesTheWrongNumberOfBytes) {
  const auto make = [] { return Picture(ChannelOrder::kRgb, 2, 2, {1, 2, 3}); };
  EXPECT_THAT(make, ThrowsMessage<Error>(HasSubstr("expected 12 bytes")));
}

}  // namespace
}  // namespace tiercel
