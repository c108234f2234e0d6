// The vectorised conversions beside plain twins, on awkward sizes and on each instruction set.
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "helpers.h"

namespace tiercel {
namespace {

using testing::FloatNear;
using testing::Pointwise;

constexpr std::array kFormats = {PixelFormat::kBgra, PixelFormat::kRgba, PixelFormat::kBgr,
                                 PixelFormat::kRgb,  PixelFormat::kGray, PixelFormat::kNv12};

int64_t pixel_bytes(PixelFormat format) {
  return std::array{4, 4, 3, 3, 1, 1}.at(static_cast<size_t>(format));
}

/// Noise in rows with padding, in memory that ends with the last pixel.
Picture padded_noise(PixelFormat format, int64_t width, int64_t height) {
  if (format == PixelFormat::kNv12) {
    return Picture::nv12(padded_noise(PixelFormat::kGray, width, height),
                         padded_noise(PixelFormat::kGray, (width + 1) / 2 * 2, (height + 1) / 2));
  }
  const int64_t stride = width * pixel_bytes(format) + 5;
  const auto memory = std::make_shared<std::vector<uint8_t>>(stride * height - 5);
  Picture picture =
      Picture::borrow({format, width, height, stride}, memory->data(), memory->size(), memory);
  fill_with_noise(picture, height);
  return picture;
}

/// Red is colour 0.
double plain_level(const Picture& picture, int64_t x, int64_t y, int64_t colour) {
  const PixelFormat format = picture.format();
  const uint8_t* pixel = &picture.pixels()[y * picture.stride() + x * pixel_bytes(format)];
  if (format == PixelFormat::kNv12) {
    const Picture chroma = picture.chroma();
    const uint8_t* pair = &chroma.pixels()[y / 2 * chroma.stride() + x / 2 * 2];
    const double luma = (*pixel - 16) * 255.0 / 219;
    const double blue = luma + (pair[0] - 128) * 1.772 * 255 / 224;
    const double red = luma + (pair[1] - 128) * 1.402 * 255 / 224;
    const double green = (luma - 0.299 * red - 0.114 * blue) / 0.587;
    return std::clamp(std::array{red, green, blue}[colour], 0.0, 255.0);
  }
  if (format == PixelFormat::kGray) {
    return *pixel;
  }
  return pixel[format == PixelFormat::kBgr || format == PixelFormat::kBgra ? 2 - colour : colour];
}

double triangle(int64_t source, int64_t target, double step) {
  const double centre = (static_cast<double>(target) + 0.5) * step - 0.5;
  return std::max(0.0, 1 - std::abs(static_cast<double>(source) - centre) / std::max(step, 1.0));
}

/// Planes of red, green and blue, not rounded.
std::vector<float> plain_scale(const Picture& picture, const PictureRegion& region, int64_t width,
                               int64_t height) {
  const double step_x = static_cast<double>(region.width) / static_cast<double>(width);
  const double step_y = static_cast<double>(region.height) / static_cast<double>(height);
  std::vector<float> planes;
  for (int64_t index = 0; index < 3 * width * height; ++index) {
    double sum = 0;
    double total = 0;
    for (int64_t y = 0; y < region.height; ++y) {
      const double row_weight = triangle(y, index / width % height, step_y);
      for (int64_t x = 0; x < region.width && row_weight > 0; ++x) {
        if (const double weight = row_weight * triangle(x, index % width, step_x); weight > 0) {
          const int64_t colour = index / (width * height);
          sum += weight * plain_level(picture, region.left + x, region.top + y, colour);
          total += weight;
        }
      }
    }
    planes.push_back(static_cast<float>(sum / total));
  }
  return planes;
}

class PixelKernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

std::vector<int64_t> instruction_sets() {
  std::vector<int64_t> found = {HWY_EMU128 | HWY_SCALAR};
  for (const int64_t target : {HWY_AVX3, HWY_AVX2, HWY_SSE4, HWY_NEON}) {
    if ((hwy::SupportedTargets() & target) != 0) {
      found.push_back(target);
    }
  }
  return found;
}

INSTANTIATE_TEST_SUITE_P(Each, PixelKernels, testing::ValuesIn(instruction_sets()));

TEST_P(PixelKernels, ScaleAsThePlainFilterDoes) {
  struct Case {
    PictureRegion region;
    int64_t width;
    int64_t height;
  };
  const std::vector<Case> cases = {{{0, 0, 149, 9}, 149, 9}, {{3, 1, 146, 8}, 146, 8},
                                   {{0, 0, 149, 9}, 17, 2},  {{1, 3, 148, 6}, 1, 1},
                                   {{144, 6, 5, 3}, 37, 7},  {{148, 8, 1, 1}, 3, 2},
                                   {{0, 0, 70, 9}, 70, 4},   {{5, 0, 70, 9}, 69, 9}};
  for (const PixelFormat format : kFormats) {
    const Picture picture = padded_noise(format, 149, 9);
    // Half a level for each rounding: NV12 is rounded to RGB before it is scaled.
    const float tolerance = format == PixelFormat::kNv12 ? 1.005F : 0.501F;
    for (const auto& [region, width, height] : cases) {
      const Tensor tensor = to_tensor(picture, input_of({1, 3, height, width}),
                                      {.order = ChannelOrder::kRgb, .region = region});
      EXPECT_THAT(floats_of(tensor),
                  Pointwise(FloatNear(tolerance), plain_scale(picture, region, width, height)))
          << to_string(format) << " to " << width << "x" << height;
    }
  }
}

TEST_P(PixelKernels, GrayIsExact) {
  const Picture picture = padded_noise(PixelFormat::kBgra, 203, 50);
  std::vector<float> expected;
  for (int64_t index = 0; index < 203 * 50; ++index) {
    // Volatile, so that no product is fused with a sum.
    volatile float products[3];
    for (int colour = 0; colour < 3; ++colour) {
      products[colour] = std::array{0.2126F, 0.7152F, 0.0722F}[colour] *
                         static_cast<float>(plain_level(picture, index % 203, index / 203, colour));
    }
    expected.push_back(std::trunc(products[0] + products[1] + products[2]));
  }
  EXPECT_EQ(floats_of(to_tensor(picture, input_of({1, 1, 50, 203}))), expected);
}

TEST_P(PixelKernels, NormalizeExactlyAndBack) {
  const Picture picture = padded_noise(PixelFormat::kRgb, 131, 6);
  // In float16, red is subnormal and blue overflows.
  PictureOptions options{.range = PixelRange::kMinusOneToOne,
                         .mean = {0.25F, 0.456F, -0.125F},
                         .deviation = {9000, 0.224F, 1e-5F}};
  for (const bool is_planar : {true, false}) {
    options.layout = is_planar ? PictureLayout::kNchw : PictureLayout::kNhwc;
    const Shape shape = is_planar ? Shape{1, 3, 6, 131} : Shape{1, 6, 131, 3};
    std::vector<float> expected;
    for (int64_t index = 0; index < 3 * 786; ++index) {
      const int64_t colour = 2 - (is_planar ? index / 786 : index % 3);
      const int64_t at = is_planar ? index % 786 : index / 3;
      const auto level = static_cast<float>(plain_level(picture, at % 131, at / 131, colour));
      expected.push_back((level / 127.5F - 1 - options.mean[colour]) / options.deviation[colour]);
    }
    const Tensor floats = to_tensor(picture, input_of(shape), options);
    EXPECT_EQ(floats_of(floats), expected);
    EXPECT_EQ(floats_of(to_tensor(picture, input_of(shape, DType::kFloat16), options)),
              floats_of(floats.to(DType::kFloat16)));
    EXPECT_EQ(bytes_of(to_pictures(floats, options).at(0)),
              bytes_of(picture.to(PixelFormat::kRgb)));
  }
}

TEST_P(PixelKernels, EveryFloat16BecomesItsRoundedLevel) {
  const Tensor halves = Tensor::allocate(DType::kFloat16, {1, 1, 256, 257});
  uint16_t bits = 0;
  for (Float16& half : halves.mutable_span<Float16>()) {
    half = {bits++};
  }
  std::vector<uint8_t> expected;
  for (const float value : floats_of(halves)) {
    expected.push_back(std::isnan(value) ? 0 : std::clamp(value + 0.5F, 0.0F, 255.0F));
  }
  EXPECT_EQ(bytes_of(to_pictures(halves).at(0)), expected);
  EXPECT_EQ(bytes_of(to_pictures(halves.to(DType::kFloat32)).at(0)), expected);
}

TEST_P(PixelKernels, FillFramesAndLeaveTheirPadding) {
  const Tensor tensor = to_tensor(noise(PixelFormat::kRgb, 77, 3), input_of({1, 3, 3, 77}));
  for (const PixelFormat format : std::span(kFormats).first(4)) {
    const Picture frame = padded_noise(format, 77, 3);
    const int64_t padding = frame.stride() - 5;
    const uint8_t before = frame.pixels()[padding];
    fill_pictures({frame}, tensor);
    EXPECT_EQ(floats_of(tensor), floats_of(to_tensor(frame, input_of({1, 3, 3, 77}))));
    EXPECT_EQ(frame.pixels()[padding], before);
    if (pixel_bytes(format) == 4) {
      EXPECT_EQ(frame.pixels()[3], 255);
      EXPECT_EQ(frame.pixels().back(), 255);
    }
  }
}

}  // namespace
}  // namespace tiercel
