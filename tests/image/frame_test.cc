// The handle to pixels, and tensors that become pictures.
#include <limits>

#include "helpers.h"

namespace tiercel {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

TEST(Picture, RefusesMemoryThatIsTooSmall) {
  std::vector<uint8_t> memory(20);
  const auto borrowing = [&](const PictureInfo& info) {
    return [&memory, info] { Picture::borrow(info, memory.data(), memory.size()); };
  };
  EXPECT_NO_THROW(borrowing({PixelFormat::kBgra, 2, 2, 12})());
  EXPECT_THAT(borrowing({PixelFormat::kBgra, 2, 2, 13}), is_refused_with("at least 21 bytes"));
  EXPECT_THAT(borrowing({PixelFormat::kBgra, 2, 2, -7}), is_refused_with("stride of at least 8"));
  EXPECT_THAT(borrowing({PixelFormat::kNv12, 4, 4}), is_refused_with("at least 24 bytes"));
  EXPECT_THAT(borrowing({PixelFormat::kNv12, 2, 2, -2}), is_refused_with("found -2"));
  EXPECT_THAT(borrowing({PixelFormat::kGray, 0, 2}), is_refused_with("found 0x2"));
  EXPECT_THAT(borrowing({PixelFormat::kGray, 1, 2, std::numeric_limits<int64_t>::min()}),
              is_refused_with("stride of at most"));
  EXPECT_THAT(
      [] {
        Picture(PixelFormat::kRgb, 2, 2, {1, 2, 3});
      },
      is_refused_with("expected 12 bytes"));
  const Picture gray = Picture::zeros(PixelFormat::kGray, 3, 3);
  EXPECT_THAT([&] { Picture::nv12(gray, gray); }, is_refused_with("chroma plane of 4x2"));
}

TEST(Picture, ANegativeStrideStartsAtTheBottom) {
  const std::vector<uint8_t> memory = {1, 2, 0, 3, 4};
  const Picture picture = Picture::borrow({PixelFormat::kGray, 2, 2, -3}, memory.data(), 5);
  EXPECT_THAT(bytes_of(picture.to(PixelFormat::kGray)), ElementsAre(3, 4, 1, 2));
  EXPECT_THAT([&] { picture.mutable_pixels(); }, is_refused_with("read-only"));
}

TEST(Picture, Nv12KeepsItsColours) {
  std::vector<uint8_t> pixels;
  for (int index = 0; index < 15; ++index) {
    pixels.insert(pixels.end(), {255, 0, 0});
  }
  const Picture red = Picture(PixelFormat::kRgb, 5, 3, pixels).to(PixelFormat::kNv12);
  EXPECT_EQ(red.pixels().back(), 81);
  EXPECT_THAT(red.chroma().pixels().last(2)[0], 90);
  EXPECT_THAT(red.chroma().pixels().last(2)[1], 240);
  EXPECT_THAT(bytes_of(red.to(PixelFormat::kRgb)), Pointwise(FloatNear(1), pixels));

  const Picture frame = noise(PixelFormat::kNv12, 6, 4);
  EXPECT_EQ(bytes_of(frame.to(PixelFormat::kNv12)), bytes_of(frame));
  EXPECT_EQ(bytes_of(frame.to(PixelFormat::kNv12).chroma()), bytes_of(frame.chroma()));
}

TEST(TensorToPictures, GivesEachEntryItsPictureAndStretches) {
  const std::vector<float> values = {0, 200, 7, 7};
  const Picture wide = Picture::zeros(PixelFormat::kGray, 4, 1);
  const Picture tall = Picture::zeros(PixelFormat::kBgr, 1, 3);
  fill_pictures({wide, tall}, Tensor::borrow(values, {2, 1, 1, 2}));
  EXPECT_THAT(bytes_of(wide), ElementsAre(0, 50, 150, 200));
  EXPECT_THAT(bytes_of(tall), Each(7));
}

TEST(TensorToPictures, UndoesEveryRangeInEveryType) {
  const Picture picture = noise(PixelFormat::kRgb, 19, 5);
  for (const PixelRange range : {PixelRange::kZeroTo255, PixelRange::kZeroToOne,
                                 PixelRange::kMinusOneToOne, PixelRange::kSixteenTo235}) {
    const Tensor halves =
        to_tensor(picture, input_of({1, 5, 19, 3}, DType::kFloat16), {.range = range});
    EXPECT_EQ(bytes_of(to_pictures(halves, {.range = range}).at(0)), bytes_of(picture));
  }
  const Tensor bytes = to_tensor(picture, input_of({1, 3, 5, 19}, DType::kUint8));
  EXPECT_EQ(bytes_of(to_pictures(bytes).at(0)), bytes_of(picture));
}

TEST(TensorToPictures, SaysWhyItCannot) {
  const auto converting = [](const Shape& shape, const PictureOptions& options = {}) {
    return [=] { to_pictures(Tensor::zeros(DType::kFloat32, shape), options); };
  };
  EXPECT_THAT(converting({1, 10}), is_refused_with("found rank 2"));
  EXPECT_THAT(converting({1, 5, 2, 2}), is_refused_with("1 or 3 channels, found 5"));
  EXPECT_THAT(converting({1, 3, 0, 2}), is_refused_with("found 2x0"));
  EXPECT_THAT(converting({1, 3, 2, 2}, {.fit = PictureFit::kCrop}), is_refused_with("no region"));
}

}  // namespace
}  // namespace tiercel
