// Which options apply, and where the pixels of a picture land in a tensor.
#include <numeric>

#include "helpers.h"

namespace tiercel {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

PictureOptions format_of(const ValueInfo& input,
                         const std::map<std::string, std::string>& properties = {}) {
  ModelMetadata metadata;
  metadata.properties = properties;
  return resolve_picture_options(input, metadata);
}

std::vector<float> values_of(const Picture& picture, const ValueInfo& input,
                             const PictureOptions& format = {}) {
  return floats_of(to_tensor(picture, input, format));
}

// One channel of a gray picture, fitted to the size.
std::vector<float> fitted(const Picture& picture, int64_t width, int64_t height) {
  std::vector<float> values = values_of(picture, input_of({1, 3, height, width}));
  values.resize(width * height);
  return values;
}

Picture two_pixels() { return {PixelFormat::kRgb, 2, 1, {0, 51, 102, 153, 204, 255}}; }

TEST(PictureOptions, DefaultsToPlanarBgrUpTo255) {
  const PictureOptions format = format_of(input_of({1, 3, 8, 8}));
  EXPECT_EQ(format.order, ChannelOrder::kBgr);
  EXPECT_EQ(format.layout, PictureLayout::kNchw);
  EXPECT_EQ(format.range, PixelRange::kZeroTo255);
}

TEST(PictureOptions, ReadsMetadataInAnyCase) {
  const PictureOptions format = format_of(
      input_of({1, 3, 8, 8}),
      {{"image.bitmappixelformat", "RGB8"}, {"IMAGE.NominalPixelRange", "normalized_1_1"}});
  EXPECT_EQ(format.order, ChannelOrder::kRgb);
  EXPECT_EQ(format.range, PixelRange::kMinusOneToOne);
}

TEST(PictureOptions, MetadataNeedsTheDenotation) {
  ValueInfo input = input_of({1, 3, 8, 8});
  input.type.denotation.clear();
  EXPECT_EQ(format_of(input, {{"Image.BitmapPixelFormat", "Rgb8"}}).order, ChannelOrder::kBgr);
}

TEST(PictureOptions, TheInputsTypeComesFirst) {
  EXPECT_EQ(format_of(input_of({1, 1, 8, 8}), {{"Image.BitmapPixelFormat", "Rgb8"}}).order,
            ChannelOrder::kGray);
  EXPECT_EQ(format_of(input_of({1, 8, 8, 1})).order, ChannelOrder::kGray);
  EXPECT_EQ(format_of(input_of({-1, -1, -1, 3})).layout, PictureLayout::kNhwc);
  EXPECT_EQ(format_of(input_of({1, 3, 3, 3})).layout, PictureLayout::kNchw);
  const ValueInfo bytes = input_of({1, 3, 8, 8}, DType::kUint8);
  EXPECT_EQ(format_of(bytes, {{"Image.NominalPixelRange", "Normalized_0_1"}}).range,
            PixelRange::kZeroTo255);
}

TEST(PictureOptions, RefusesMetadataThatItCannotHonour) {
  for (const char* key : {"Image.BitmapPixelFormat", "Image.ColorSpaceGamma"}) {
    const auto derive = [&] { format_of(input_of({1, 3, 8, 8}), {{key, "Linear"}}); };
    EXPECT_THAT(derive, is_refused_with(key));
  }
}

TEST(PictureToTensor, OrdersAndLaysOutChannels) {
  const ValueInfo free = input_of({-1, -1, -1, -1});
  EXPECT_THAT(values_of(two_pixels(), free), ElementsAre(102, 255, 51, 204, 0, 153));
  EXPECT_THAT(values_of(two_pixels(), free, {.order = ChannelOrder::kRgb}),
              ElementsAre(0, 153, 51, 204, 102, 255));
  EXPECT_THAT(values_of(two_pixels(), free, {.layout = PictureLayout::kNhwc}),
              ElementsAre(102, 51, 0, 255, 204, 153));
  EXPECT_THAT(values_of({PixelFormat::kBgr, 1, 1, {1, 2, 3}}, free), ElementsAre(1, 2, 3));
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
  const PictureOptions format{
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
  const PictureOptions gray{.order = ChannelOrder::kGray};
  EXPECT_THAT(values_of(two_pixels(), input, gray), ElementsAre(43, 196));

  std::vector<uint8_t> levels(256);
  std::iota(levels.begin(), levels.end(), 0);
  const std::vector<float> values = values_of({PixelFormat::kGray, 256, 1, levels}, input, gray);
  int lowered = 0;
  for (const uint8_t level : levels) {
    lowered += static_cast<int>(values[level] == static_cast<float>(level - 1));
  }
  EXPECT_EQ(lowered, 23);
}

TEST(PictureToTensor, CropsAroundTheCentreWithExactPixels) {
  EXPECT_THAT(fitted({PixelFormat::kGray, 5, 1, {1, 90, 3, 70, 5}}, 2, 1), ElementsAre(90, 3));
  EXPECT_THAT(fitted({PixelFormat::kGray, 1, 5, {1, 90, 3, 70, 5}}, 1, 3), ElementsAre(90, 3, 70));
  EXPECT_THAT(fitted({PixelFormat::kGray, 1, 1, {9}}, 50, 2), Each(9));
}

TEST(PictureToTensor, EnlargesLinearly) {
  EXPECT_THAT(fitted({PixelFormat::kGray, 2, 1, {0, 200}}, 4, 2),
              ElementsAre(0, 50, 150, 200, 0, 50, 150, 200));
}

TEST(PictureToTensor, ShrinksWithoutAliasing) {
  // Sampling every ninth pixel of a chessboard would give black and white, not their mean.
  std::vector<uint8_t> board(45 * 45);
  for (size_t index = 0; index < board.size(); index += 2) {
    board[index] = 255;
  }
  EXPECT_THAT(fitted({PixelFormat::kGray, 45, 45, board}, 5, 5), Each(FloatNear(127.5, 1)));
}

TEST(PictureToTensor, SaysWhyAnInputCannotTakeAPicture) {
  struct Case {
    ValueInfo input;
    PictureOptions format;
    std::string message;
  };
  const std::vector<Case> cases = {
      {input_of({3, 2}), {}, "input 'x': a picture needs a tensor of rank 4, found rank 2"},
      {input_of({1, 3, 2, 2}, DType::kInt64), {}, "found int64"},
      {input_of({4, 3, 2, 2}), {}, "expected a batch of 4"},
      {input_of({1, 5, 2, 2}), {}, "1 or 3 channels, found 5"},
      {input_of({1, 1, 2, 2}), {.order = ChannelOrder::kRgb}, "expected 1 channels"},
      {input_of({1, 3, 2, 2}), {.region = PictureRegion{1, 0, INT64_MAX, 1}}, "region inside"},
      {input_of({1, 3, 0, 2}), {}, "found 2x0"},
      {input_of({1, 3, 1LL << 40, 1LL << 40}), {}, "expected at most"},
      {input_of({1, 3, 2, 2}), {.deviation = {1, 0, 1}}, "deviation above 0"},
      {input_of({1, 1, 2, 2}), {.order = ChannelOrder::kGray, .mean = {1, 2, 3}}, "one mean"},
      {input_of({1, 3, 2, 2}, DType::kUint8), {.range = PixelRange::kZeroToOne}, "for uint8"},
  };
  for (const Case& refused : cases) {
    EXPECT_THAT([&] { to_tensor(two_pixels(), refused.input, refused.format); },
                is_refused_with(refused.message));
  }
}

TEST(PictureToTensor, ARegionIsStretchedUnlessAFitIsGiven) {
  const Picture picture(PixelFormat::kGray, 6, 1, {9, 0, 40, 80, 200, 9});
  PictureOptions options{.region = PictureRegion{1, 0, 4, 1}};
  EXPECT_EQ(to_tensor(picture, input_of({1, 3, -1, -1}), options).shape(), (Shape{1, 3, 1, 4}));
  // The weights are 5, 7, 7 and 5 in 24.
  EXPECT_THAT(values_of(picture, input_of({1, 3, 1, 1}), options), Each(77));
  options.fit = PictureFit::kCrop;
  EXPECT_THAT(values_of(picture, input_of({1, 3, 1, 1}), options), Each(40));
}

TEST(PictureToTensor, ALetterboxHasBarsOfTheFill) {
  const PictureOptions options{.fit = PictureFit::kLetterbox, .fill = {1, 2, 3}};
  const Picture tall(PixelFormat::kGray, 1, 2, {50, 60});
  const Picture wide(PixelFormat::kGray, 3, 1, {70, 80, 90});
  const std::vector<float> values =
      floats_of(to_tensor({wide, tall}, input_of({2, 3, 2, 3}), options));
  EXPECT_THAT(std::vector(&values[0], &values[6]), ElementsAre(70, 80, 90, 3, 3, 3));
  EXPECT_THAT(std::vector(values.end() - 6, values.end()), ElementsAre(1, 50, 1, 1, 60, 1));
}

TEST(PictureToTensor, PointsMapBackToThePicture) {
  const Picture picture = Picture::zeros(PixelFormat::kGray, 200, 100);
  const auto corner = [&](PictureFit fit) {
    return place_picture(picture, input_of({1, 3, 20, 20}), {.fit = fit}).to_picture(20, 15);
  };
  EXPECT_THAT(corner(PictureFit::kCrop), ElementsAre(150, 75));
  EXPECT_THAT(corner(PictureFit::kStretch), ElementsAre(200, 75));
  EXPECT_THAT(corner(PictureFit::kLetterbox), ElementsAre(200, 100));
}

TEST(PictureToTensor, ABatchMayMixSizesOnlyWhereTheyAreFixed) {
  const std::vector pictures = {two_pixels(), Picture(PixelFormat::kGray, 1, 1, {7})};
  const Tensor tensor = Tensor::zeros(DType::kUint8, {2, 1, 1, 3});
  fill_tensor(tensor, pictures, {.layout = PictureLayout::kNhwc});
  EXPECT_THAT(floats_of(tensor), ElementsAre(102, 51, 0, 7, 7, 7));
  EXPECT_THAT(
      [&] {
        to_tensor(pictures, input_of({-1, 3, -1, -1}));
      },
      is_refused_with("found 2x1 and 1x1"));
  EXPECT_THAT([&] { fill_tensor(tensor, {}); }, is_refused_with("found none"));
}

}  // namespace
}  // namespace tiercel
