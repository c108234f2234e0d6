// Picture files of every kind, whole and damaged.
#include <png.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

// It needs <cstdio> first.
#include <jpeglib.h>

#include "helpers.h"

namespace tiercel {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// A PNG whose rows are all alike, unless the last is given.
struct PngFile {
  int colour_type;
  int depth;
  std::vector<uint8_t> row;
  uint32_t width = 2;
  uint32_t height = 1;
  int interlace = PNG_INTERLACE_NONE;
  std::vector<uint8_t> last_row = {};
  std::string exif = {};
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
  if (!file.exif.empty()) {
    png_set_eXIf_1(png, info, file.exif.size(), reinterpret_cast<png_bytep>(file.exif.data()));
  }
  png_write_info(png, info);
  std::vector<png_bytep> rows(file.height, file.row.data());
  if (!file.last_row.empty()) {
    rows.back() = file.last_row.data();
  }
  png_write_image(png, rows.data());
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

// 16x8 pixels, all equal to `pixel`, which is gray, RGB or CMYK.
struct JpegFile {
  std::vector<uint8_t> pixel;
  J_COLOR_SPACE stored = JCS_YCbCr;
  bool is_progressive = false;
  bool is_adobe = false;
};

std::string encode_jpeg(const JpegFile& file) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{};
  codec.err = jpeg_std_error(&errors);
  jpeg_create_compress(&codec);
  std::string bytes(4096, '\0');
  auto* target = reinterpret_cast<uint8_t*>(bytes.data());
  unsigned long size = bytes.size();
  jpeg_mem_dest(&codec, &target, &size);
  codec.image_width = 16;
  codec.image_height = 8;
  codec.input_components = static_cast<int>(file.pixel.size());
  codec.in_color_space = file.stored == JCS_YCbCr ? JCS_RGB : file.stored;
  if (file.stored == JCS_YCCK) {
    codec.in_color_space = JCS_CMYK;
  }
  jpeg_set_defaults(&codec);
  jpeg_set_colorspace(&codec, file.stored);
  jpeg_set_quality(&codec, 100, TRUE);
  codec.write_Adobe_marker = static_cast<boolean>(file.is_adobe);
  if (file.is_progressive) {
    jpeg_simple_progression(&codec);
  }
  std::vector<uint8_t> row;
  for (int x = 0; x < 16; ++x) {
    row.insert(row.end(), file.pixel.begin(), file.pixel.end());
  }
  std::vector<uint8_t*> rows(8, row.data());
  jpeg_start_compress(&codec, TRUE);
  jpeg_write_scanlines(&codec, rows.data(), 8);
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  return bytes.substr(0, size);
}

std::string exif_of(char orientation, bool is_big_endian) {
  using namespace std::string_literals;
  return is_big_endian ? "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0"s
                       : "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + "\0\0\0"s;
}

std::string with_exif(std::string jpeg, const std::string& exif) {
  using namespace std::string_literals;
  return jpeg.insert(2, "\xff\xe1\0"s + static_cast<char>(exif.size() + 8) + "Exif\0\0"s + exif);
}

class LoadPicture : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  Picture load(const std::string& bytes) {
    std::ofstream(path_, std::ios::binary) << bytes;
    return load_picture(path_);
  }

  std::vector<uint8_t> pixels_of(const std::string& bytes) { return bytes_of(load(bytes)); }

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

TEST_F(LoadPicture, EveryKindOfJpegIsRgb) {
  for (const JpegFile& file : std::vector<JpegFile>{{{200, 100, 50}},
                                                    {{200, 100, 50}, JCS_YCbCr, true},
                                                    {{0, 127, 191, 55}, JCS_CMYK},
                                                    {{255, 128, 64, 200}, JCS_CMYK, false, true},
                                                    {{255, 128, 64, 200}, JCS_YCCK, true, true}}) {
    const Picture picture = load(encode_jpeg(file));
    EXPECT_EQ(picture.width(), 16);
    EXPECT_EQ(picture.height(), 8);
    EXPECT_NEAR(picture.pixels()[0], 200, 2);
    EXPECT_NEAR(picture.pixels()[1], 100, 2);
    EXPECT_NEAR(picture.pixels()[2], 50, 2);
  }
  EXPECT_EQ(pixels_of(encode_jpeg({{77}, JCS_GRAYSCALE})), std::vector<uint8_t>(16 * 8 * 3, 77));
}

TEST_F(LoadPicture, StrayBytesInAJpegDoNoHarm) {
  std::string bytes = encode_jpeg({{200, 100, 50}});
  const std::vector<uint8_t> clean = pixels_of(bytes);
  bytes.insert(bytes.find("\xff\xdb"), "stray");
  EXPECT_EQ(pixels_of(bytes + "trailer"), clean);
}

TEST_F(LoadPicture, FollowsEveryOrientation) {
  // Stored as 1 2 3 above 4 5 6.
  const std::vector<std::vector<uint8_t>> upright = {
      {1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1}, {4, 5, 6, 1, 2, 3},
      {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3}, {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    PngFile file{PNG_COLOR_TYPE_GRAY, 8, {1, 2, 3}, 3, 2};
    file.last_row = {4, 5, 6};
    file.exif = exif_of(orientation, orientation % 2 == 0);
    const Picture picture = load(encode_png(file));
    std::vector<uint8_t> red;
    for (size_t index = 0; index < picture.pixels().size(); index += 3) {
      red.push_back(picture.pixels()[index]);
    }
    EXPECT_EQ(red, upright[orientation - 1]);
    EXPECT_EQ(picture.width(), orientation < 5 ? 3 : 2);
    EXPECT_EQ(load(with_exif(encode_jpeg({{1, 2, 3}}), file.exif)).width(),
              orientation < 5 ? 16 : 8);
  }
}

TEST_F(LoadPicture, DamagedExifCountsAsAbsent) {
  for (size_t length = 0; length < 20; ++length) {
    const std::string exif = exif_of(6, true).substr(0, length);
    EXPECT_EQ(load(with_exif(encode_jpeg({{1, 2, 3}}), exif)).width(), 16);
  }
}

TEST_F(LoadPicture, TablesThatBeginLikePicturesAreNone) {
  EXPECT_THAT(pixels_of("P2 1 1 255 7"), ElementsAre(7, 7, 7));
  for (const char* table : {"BMI,age,height,weight\n1,2,3,4\n", "P1 P2\n1 2\n", "P10,P50\n"}) {
    EXPECT_THAT([&] { load(table); }, is_refused_with("another format"));
    EXPECT_FALSE(is_picture_file(path_));
  }
}

TEST(SavePicture, WritesWhatTheNameAsksFor) {
  const std::string stem = testing::TempDir() + "魚 é " + std::to_string(getpid());
  const Picture picture = noise(PixelFormat::kBgra, 301, 199);
  const std::vector<uint8_t> rgb = bytes_of(picture.to(PixelFormat::kRgb));
  save_picture(picture, stem + ".PNG");
  EXPECT_EQ(bytes_of(load_picture(stem + ".PNG")), rgb);
  save_picture(picture, stem + ".Jpeg", 100);
  EXPECT_THAT(bytes_of(load_picture(stem + ".Jpeg")),
              testing::Pointwise(testing::FloatNear(5), rgb));

  // A refusal leaves the old file as it was.
  const Picture too_wide = Picture::zeros(PixelFormat::kGray, 70000, 1);
  EXPECT_THAT([&] { save_picture(too_wide, stem + ".Jpeg"); }, is_refused_with("70000x1"));
  EXPECT_THAT([&] { save_picture(picture, stem + ".Jpeg", 0); }, is_refused_with("quality"));
  EXPECT_EQ(load_picture(stem + ".Jpeg").width(), 301);
  EXPECT_THAT([&] { save_picture(picture, stem + ".gif"); }, is_refused_with("found '.gif'"));
  std::filesystem::remove(stem + ".PNG");
  std::filesystem::remove(stem + ".Jpeg");
}

TEST_F(LoadPicture, EveryTruncationIsAnError) {
  for (const std::string& bytes :
       {encode_png({PNG_COLOR_TYPE_GRAY, 8, {1, 2}}), encode_jpeg({{200, 100, 50}}),
        encode_jpeg({{200, 100, 50}, JCS_YCbCr, true})}) {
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
  EXPECT_THAT([&] { load(png); }, is_refused_with("found 12000x12000"));

  std::string jpeg = encode_jpeg({{0}, JCS_GRAYSCALE});
  const size_t height_and_width = jpeg.find("\xff\xc0") + 5;
  jpeg.replace(height_and_width, 4, "\xea\x60\xea\x60");
  EXPECT_THAT([&] { load(jpeg); }, is_refused_with("found 60000x60000"));
}

TEST_F(LoadPicture, OtherFilesAreRefused) {
  EXPECT_THAT([&] { load_picture(path_); }, is_refused_with("No such file"));
  EXPECT_THAT([&] { load(""); }, is_refused_with("found an empty file"));
  EXPECT_THAT([&] { load("GIF89a"); }, is_refused_with("expected a PNG, JPEG"));
  EXPECT_FALSE(is_picture_file(path_));
}

}  // namespace
}  // namespace tiercel
