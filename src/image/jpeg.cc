// JPEG through libjpeg, whose own interface tells harmless warnings from those of lost pixels.
#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <utility>

// It needs <cstdio> first.
#include <jerror.h>
#include <jpeglib.h>

#include "base/error.h"
#include "image/codecs.h"
#include "image/geometry.h"

namespace tiercel {
namespace {

using namespace std::string_view_literals;

class JpegErrors : public jpeg_error_mgr {
 public:
  JpegErrors() {
    jpeg_std_error(this);
    error_exit = on_error;
    emit_message = on_message;
  }

  /// libjpeg reports errors by longjmp, so `step` must hold nothing that has a destructor.
  template <class Step>
  bool succeeds(const Step& step) {
    if (setjmp(landing_) != 0) {
      return false;
    }
    step();
    return true;
  }

  const char* message() const { return message_.data(); }

  /// A small progressive file with very many scans can take minutes.
  static void limit_scans(j_common_ptr codec) {
    constexpr int kMaxScans = 500;
    if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMaxScans) {
      auto& self = *static_cast<JpegErrors*>(codec->err);
      std::snprintf(self.message_.data(), self.message_.size(), "over %d scans", kMaxScans);
      std::longjmp(self.landing_, 1);
    }
  }

 private:
  static void on_error(j_common_ptr codec) {
    auto& self = *static_cast<JpegErrors*>(codec->err);
    self.format_message(codec, self.message_.data());
    std::longjmp(self.landing_, 1);
  }

  // To the library, truncation is only a warning. Those let pass are quirks of cameras and editors.
  static void on_message(j_common_ptr codec, int level) {
    const int code = codec->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_ADOBE_XFORM) {
      on_error(codec);
    }
  }

  std::jmp_buf landing_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

/// Adobe's files store 255 for no ink.
void ink_to_rgb(std::span<const uint8_t> inks, bool is_inverted, uint8_t* rgb) {
  const auto paper = [&](size_t index) { return is_inverted ? inks[index] : 255 - inks[index]; };
  for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (size_t colour = 0; colour < 3; ++colour) {
      *rgb++ = static_cast<uint8_t>((paper(pixel + colour) * paper(pixel + 3) + 127) / 255);
    }
  }
}

class JpegReader {
 public:
  JpegReader() {
    codec_.err = &errors_;
    codec_.client_data = this;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&codec_); }

  DecodedPicture read(std::string_view bytes) {
    guarded([&] {
      jpeg_create_decompress(&codec_);
      codec_.progress = &progress_;
      jpeg_mem_src(&codec_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
      jpeg_set_marker_processor(&codec_, JPEG_APP0 + 1, find_exif);
      jpeg_read_header(&codec_, TRUE);
    });
    check_picture_size(codec_.image_width, codec_.image_height);
    check_length();
    DecodedPicture decoded{
        Picture::zeros(PixelFormat::kRgb, codec_.image_width, codec_.image_height),
        std::string(exif_)};
    std::vector<uint8_t> inks(codec_.num_components == 4 ? 4 * codec_.image_width : 0);
    guarded([&] { read_rows(decoded.stored, inks); });
    return decoded;
  }

 private:
  template <class Step>
  void guarded(const Step& step) {
    if (!errors_.succeeds(step)) {
      refuse(errors_.message());
    }
  }

  [[noreturn]] static void refuse(std::string_view cause) {
    fail(ErrorCode::kInvalidFile, "expected a whole JPEG, found a truncated or damaged one ({})",
         cause);
  }

  /// Refuses a file that cannot hold its pixels, before they are allocated. Huffman's codes take a
  /// bit at least for each block, but arithmetic coding has no such bound.
  void check_length() const {
    size_t blocks = 0;
    for (const jpeg_component_info& channel : std::span(codec_.comp_info, codec_.num_components)) {
      blocks += size_t{channel.width_in_blocks} * channel.height_in_blocks;
    }
    if (codec_.arith_code == FALSE && codec_.src->bytes_in_buffer < blocks / 8) {
      refuse("too few bytes for its size");
    }
  }

  /// Passes over an APP1 segment, and notes the first that holds EXIF data. libjpeg's own list of
  /// segments takes time with the square of their number.
  static boolean find_exif(j_decompress_ptr codec) {
    constexpr std::string_view kPrefix = "Exif\0\0"sv;
    constexpr size_t kLengthBytes = 2;
    const uint8_t* next = codec->src->next_input_byte;
    const size_t left = codec->src->bytes_in_buffer;
    const size_t stated = left < kLengthBytes ? 0 : size_t{next[0]} << 8 | next[1];
    const size_t length = std::max(stated, kLengthBytes);
    if (length > left) {
      ERREXIT(codec, JERR_INPUT_EOF);
    }
    const std::string_view data(reinterpret_cast<const char*>(next) + kLengthBytes,
                                length - kLengthBytes);
    std::string_view& exif = static_cast<JpegReader*>(codec->client_data)->exif_;
    if (exif.empty() && data.starts_with(kPrefix)) {
      exif = data.substr(kPrefix.size());
    }
    codec->src->next_input_byte += length;
    codec->src->bytes_in_buffer -= length;
    return TRUE;
  }

  void read_rows(const Picture& picture, std::span<uint8_t> inks) {
    codec_.out_color_space = inks.empty() ? JCS_RGB : JCS_CMYK;
    jpeg_start_decompress(&codec_);
    for (int64_t y = 0; y < picture.height(); ++y) {
      uint8_t* rgb = &picture.mutable_pixels()[row_offset(picture, y)];
      uint8_t* row = inks.empty() ? rgb : inks.data();
      jpeg_read_scanlines(&codec_, &row, 1);
      ink_to_rgb(inks, codec_.saw_Adobe_marker != 0, rgb);
    }
    jpeg_finish_decompress(&codec_);
  }

  JpegErrors errors_;
  jpeg_progress_mgr progress_{JpegErrors::limit_scans};
  jpeg_decompress_struct codec_{};
  std::string_view exif_;
};

/// Collects the file in a string. libjpeg's own buffer cannot be freed safely after an error.
class JpegWriter : public jpeg_destination_mgr {
 public:
  JpegWriter() : jpeg_destination_mgr{nullptr, 0, begin_block, end_block, end_file} {
    codec_.err = &errors_;
  }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;
  ~JpegWriter() { jpeg_destroy_compress(&codec_); }

  std::string write(const Picture& picture, int quality) {
    if (!errors_.succeeds([&] { write_rows(picture, quality); })) {
      fail(ErrorCode::kUnsupported, "cannot encode {}x{} pixels as JPEG: {}", picture.width(),
           picture.height(), errors_.message());
    }
    return std::move(bytes_);
  }

 private:
  void write_rows(const Picture& picture, int quality) {
    jpeg_create_compress(&codec_);
    codec_.dest = this;
    codec_.image_width = picture.width();
    codec_.image_height = picture.height();
    codec_.input_components = static_cast<int>(bytes_per_pixel(picture.format()));
    codec_.in_color_space = codec_.input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&codec_);
    jpeg_set_quality(&codec_, quality, TRUE);
    if (quality >= 90) {
      // Halving the colours' resolution would lose more than such a quality does.
      codec_.comp_info[0].h_samp_factor = 1;
      codec_.comp_info[0].v_samp_factor = 1;
    }
    jpeg_start_compress(&codec_, TRUE);
    for (int64_t y = 0; y < picture.height(); ++y) {
      auto* row = const_cast<uint8_t*>(&picture.pixels()[row_offset(picture, y)]);
      jpeg_write_scanlines(&codec_, &row, 1);
    }
    jpeg_finish_compress(&codec_);
  }

  static void begin_block(j_compress_ptr codec) {
    constexpr size_t kBlock = 65536;
    auto& self = *static_cast<JpegWriter*>(codec->dest);
    self.bytes_.resize(self.bytes_.size() + kBlock);
    self.next_output_byte = reinterpret_cast<uint8_t*>(&self.bytes_[self.bytes_.size() - kBlock]);
    self.free_in_buffer = kBlock;
  }

  static boolean end_block(j_compress_ptr codec) {
    begin_block(codec);
    return TRUE;
  }

  static void end_file(j_compress_ptr codec) {
    auto& self = *static_cast<JpegWriter*>(codec->dest);
    self.bytes_.resize(self.bytes_.size() - self.free_in_buffer);
  }

  JpegErrors errors_;
  jpeg_compress_struct codec_{};
  std::string bytes_;
};

}  // namespace

DecodedPicture decode_jpeg(std::string_view bytes) { return JpegReader().read(bytes); }

std::string encode_jpeg(const Picture& picture, int quality) {
  return JpegWriter().write(picture, quality);
}

}  // namespace tiercel
