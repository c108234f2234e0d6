#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <png.h>
#include <turbojpeg.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <vector>

#include "tiercel/error.h"
#include "tiercel/picture.h"

namespace tiercel {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// A PNG whose rows are all alike.
struct PngFile {
  int colour_type;
  int depth;
  std::vector<uint8_t> row;
  uint32_t width = 2;
  uint32_t height = 1;
  int interlace = PNG_INTERLACE_NONE;
};

std::string encode_png(PngFile file) {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep data, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(data, data + count);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, file.width, file.height, file.depth, file.colour_type, file.interlace,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // A decoder that honoured this would change every level between black and white.
  png_set_gAMA(png, info, 1.0);
  if (file.colour_type == PNG_COLOR_TYPE_PALETTE) {
    const std::vector<png_color> palette = {{10, 20, 30}, {40, 50, 60}};
    const png_byte transparent = 0;
    png_set_PLTE(png, info, palette.data(), 2);
    png_set_tRNS(png, info, &transparent, 1, nullptr);
  }
  png_write_info(png, info);
  std::vector<png_bytep> rows(file.height, file.row.data());
  png_write_image(png, rows.data());
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

// 16x8 pixels, all equal to `pixel`.
std::string encode_jpeg(TJPF format, const std::vector<uint8_t>& pixel, int flags = 0) {
  std::vector<uint8_t> pixels;
  for (int index = 0; index < 16 * 8; ++index) {
    pixels.insert(pixels.end(), pixel.begin(), pixel.end());
  }
  const int subsampling = format == TJPF_GRAY ? TJSAMP_GRAY : TJSAMP_444;
  unsigned long size = tjBufSize(16, 8, subsampling);
  std::string bytes(size, '\0');
  auto* target = reinterpret_cast<unsigned char*>(bytes.data());
  tjhandle encoder = tjInitCompress();
  EXPECT_EQ(tjCompress2(encoder, pixels.data(), 16, 0, 8, format, &target, &size, subsampling, 100,
                        flags | TJFLAG_NOREALLOC),
            0);
  tjDestroy(encoder);
  return bytes.substr(0, size);
}

class LoadPicture : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  Picture load(const std::string& bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    return load_picture(path_);
  }

  std::vector<uint8_t> pixels_of(const std::string& bytes) {
    const Picture picture = load(bytes);
    return {picture.pixels().begin(), picture.pixels().end()};
  }

  // The extension fits neither format, since only the content may count.
  const std::string path_ = testing::TempDir() + "picture_" + std::to_string(getpid()) + ".gif";
};

TEST_F(LoadPicture, EveryKindOfPngGivesItsStoredLevels) {
  const auto colours = ElementsAre(10, 20, 30, 40, 50, 60);
  EXPECT_THAT(pixels_of(encode_png({PNG_COLOR_TYPE_RGB, 8, {10, 20, 30, 40, 50, 60}})), colours);
  EXPECT_THAT(pixels_of(encode_png({PNG_COLOR_TYPE_RGBA, 8, {10, 20, 30, 0, 40, 50, 60, 9}})),
              colours);
  EXPECT_THAT(pixels_of(encode_png({PNG_COLOR_TYPE_PALETTE, 4, {0x01}})), colours);
  const auto grays = ElementsAre(85, 85, 85, 170, 170, 170);
  EXPECT_THAT(pixels_of(encode_png({PNG_COLOR_TYPE_GRAY, 2, {0b0110'0000}})), grays);
  EXPECT_THAT(pixels_of(encode_png({PNG_COLOR_TYPE_GRAY, 16, {85, 85, 170, 170}})), grays);
  EXPECT_THAT(pixels_of(encode_png({PNG_COLOR_TYPE_GA, 8, {85, 0, 170, 9}})), grays);
}

TEST_F(LoadPicture, InterlacingChangesNothing) {
  PngFile file{PNG_COLOR_TYPE_GRAY, 8, {1, 2, 3, 4, 5}, 5, 9};
  const std::vector<uint8_t> plain = pixels_of(encode_png(file));
  file.interlace = PNG_INTERLACE_ADAM7;
  EXPECT_EQ(pixels_of(encode_png(file)), plain);
  EXPECT_TRUE(is_picture_file(path_));
}

TEST_F(LoadPicture, JpegIsRgb) {
  for (const int flags : {0, TJFLAG_PROGRESSIVE}) {
    const Picture picture = load(encode_jpeg(TJPF_RGB, {200, 100, 50}, flags));
    EXPECT_EQ(picture.width(), 16);
    EXPECT_EQ(picture.height(), 8);
    EXPECT_NEAR(picture.pixels()[0], 200, 2);
    EXPECT_NEAR(picture.pixels()[1], 100, 2);
    EXPECT_NEAR(picture.pixels()[2], 50, 2);
  }
  EXPECT_EQ(pixels_of(encode_jpeg(TJPF_GRAY, {77})), std::vector<uint8_t>(16 * 8 * 3, 77));
}

TEST_F(LoadPicture, CmykIsRefusedByName) {
  const std::string bytes = encode_jpeg(TJPF_CMYK, {1, 2, 3, 4});
  EXPECT_THAT([&] { load(bytes); }, ThrowsMessage<Error>(HasSubstr("CMYK")));
}

TEST_F(LoadPicture, EveryTruncationIsAnError) {
  for (const std::string& bytes :
       {encode_png({PNG_COLOR_TYPE_GRAY, 8, {1, 2}}), encode_jpeg(TJPF_RGB, {200, 100, 50}),
        encode_jpeg(TJPF_RGB, {200, 100, 50}, TJFLAG_PROGRESSIVE)}) {
    for (size_t length = 8; length < bytes.size(); ++length) {
      EXPECT_THAT([&] { load(bytes.substr(0, length)); },
                  ThrowsMessage<Error>(AllOf(HasSubstr(path_), HasSubstr("truncated"))))
          << length << " of " << bytes.size() << " bytes";
    }
  }
}

TEST_F(LoadPicture, TooManyPixelsAreRefused) {
  const std::string png =
      encode_png({PNG_COLOR_TYPE_GRAY, 1, std::vector<uint8_t>(1500), 12000, 12000});
  EXPECT_THAT([&] { load(png); }, ThrowsMessage<Error>(HasSubstr("found 12000x12000")));

  std::string jpeg = encode_jpeg(TJPF_GRAY, {0});
  const size_t height_and_width = jpeg.find("\xff\xc0") + 5;
  jpeg.replace(height_and_width, 4, "\xea\x60\xea\x60");
  EXPECT_THAT([&] { load(jpeg); }, ThrowsMessage<Error>(HasSubstr("found 60000x60000")));
}

TEST_F(LoadPicture, OtherFilesAreRefused) {
  EXPECT_THAT([&] { load_picture(path_); }, ThrowsMessage<Error>(HasSubstr("No such file")));
  EXPECT_THAT([&] { load(""); }, ThrowsMessage<Error>(HasSubstr("found an empty file")));
  EXPECT_THAT([&] { load("GIF89a"); }, ThrowsMessage<Error>(HasSubstr("expected a PNG or a JPEG")));
  EXPECT_FALSE(is_picture_file(path_));
}

}  // namespace
}  // namespace tiercel
