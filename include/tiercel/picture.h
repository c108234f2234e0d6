// Pictures as inputs and outputs of models. This is a library of its own, so that the engine needs
// no codecs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tiercel/binding.h"
#include "tiercel/custom_operator.h"
#include "tiercel/export.h"
#include "tiercel/model.h"
#include "tiercel/tensor.h"

namespace tiercel {

/// The bytes of a picture's pixel. NV12 is a plane of luma, then one of U and V pairs for each 2x2
/// pixels, in BT.601's video range.
enum class PixelFormat { kBgra, kRgba, kBgr, kRgb, kGray, kNv12 };

/// The channels of a tensor.
enum class ChannelOrder { kBgr, kRgb, kGray };

enum class PictureLayout { kNchw, kNhwc };

/// The numbers that black and white become.
enum class PixelRange { kZeroTo255, kZeroToOne, kMinusOneToOne, kSixteenTo235 };

/// What becomes of a picture whose aspect ratio is not the input's: its centre is cut out, it is
/// distorted, or it is centred between two bars.
enum class PictureFit { kCrop, kStretch, kLetterbox };

/// "BGRA", "BGR", "NCHW", "0..255", "crop". Gray is "gray".
TIERCEL_API std::string_view to_string(PixelFormat format);
TIERCEL_API std::string_view to_string(ChannelOrder order);
TIERCEL_API std::string_view to_string(PictureLayout layout);
TIERCEL_API std::string_view to_string(PixelRange range);
TIERCEL_API std::string_view to_string(PictureFit fit);

/// How a picture lies in memory.
struct PictureInfo {
  PixelFormat format = PixelFormat::kBgra;
  int64_t width = 0;
  int64_t height = 0;
  /// Bytes from one row to the next, or 0 for no padding. If it is negative, the bottom row comes
  /// first in memory. NV12 in one buffer has one positive stride for both planes.
  int64_t stride = 0;
};

/// A handle to pixels with 8 bits a channel: copies refer to the same pixels, and keep owned memory
/// alive. A picture has at most 1,000,000 pixels on a side and 134,217,728 in all.
class TIERCEL_API Picture {
 public:
  /// Takes `pixels` over, which must hold exactly the rows from the top, with no padding.
  Picture(PixelFormat format, int64_t width, int64_t height, std::vector<uint8_t> pixels);

  /// Owns new memory with no padding, filled with zeros.
  static Picture zeros(PixelFormat format, int64_t width, int64_t height);

  /// Views `bytes` bytes at `data`, which may be more than the picture needs, never fewer; the last
  /// row needs no padding. The memory must outlive every copy of the picture; `owner`, if given, is
  /// held for just that long.
  static Picture borrow(const PictureInfo& info, void* data, size_t bytes,
                        std::shared_ptr<const void> owner = nullptr);

  /// As above, but the picture is read-only.
  static Picture borrow(const PictureInfo& info, const void* data, size_t bytes,
                        std::shared_ptr<const void> owner = nullptr);

  /// Views two gray pictures as the planes of one NV12 picture of `luma`'s size. `chroma` has half
  /// as many rows, and two bytes for each two columns, both rounded up.
  static Picture nv12(const Picture& luma, const Picture& chroma);

  PixelFormat format() const;
  int64_t width() const;
  int64_t height() const;
  /// Never 0.
  int64_t stride() const;
  bool is_read_only() const;

  /// From the first row in memory to the end of the last; for NV12, those of the luma.
  std::span<const uint8_t> pixels() const;
  /// Throws if the picture is read-only.
  std::span<uint8_t> mutable_pixels() const;
  /// NV12's second plane, as a gray picture over the same memory. Throws for other formats.
  Picture chroma() const;

  /// Whether the two handles are copies of each other.
  bool is(const Picture& other) const { return state_ == other.state_; }

  /// An owning copy with no padding. Alpha becomes 255.
  Picture to(PixelFormat format) const;

 private:
  struct State;
  explicit Picture(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// Whether the file begins as one that `load_picture` reads. Throws if it cannot be read.
TIERCEL_API bool is_picture_file(const std::filesystem::path& path);

/// Reads a PNG, JPEG, BMP or PNM as RGB, upright as its EXIF orientation asks. The content tells
/// which, not the name. Alpha is dropped with no blending, and neither gamma nor colour profiles
/// are applied.
TIERCEL_API Picture load_picture(const std::filesystem::path& path);
TIERCEL_API Picture load_picture(std::span<const std::byte> bytes);

/// Writes a .png, .jpg or .jpeg, in any letter case, whole or not at all. Alpha is dropped.
/// `quality`, from 1 to 100, is for JPEG.
TIERCEL_API void save_picture(const Picture& picture, const std::filesystem::path& path,
                              int quality = 95);

/// ONNX's ImageDecoder, for `SessionOptions::custom_operators`. It reads PNG, JPEG, BMP and PNM.
TIERCEL_API CustomOperator image_decoder();

/// A rectangle of pixels.
struct PictureRegion {
  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const PictureRegion&) const = default;
};

/// How pictures become a tensor, and back. A pixel is mapped to `range`, less `mean`, over
/// `deviation`. What is not set comes from the model's metadata, where a function has that, and
/// else from the tensor's shape: BGR or gray, NCHW unless only NHWC fits, and 0 to 255.
struct PictureOptions {
  std::optional<ChannelOrder> order = {};
  std::optional<PictureLayout> layout = {};
  std::optional<PixelRange> range = {};
  /// For red, green and blue, whatever `order` is. For gray the three must be equal.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};

  // The rest is for inputs only, and is refused for outputs.

  /// The part of each picture to use, which must lie inside it.
  std::optional<PictureRegion> region = {};
  /// If not set, a whole picture is cropped and a region is stretched.
  std::optional<PictureFit> fit = {};
  /// The letterbox's bars: red, green and blue, normalised as any pixel is.
  std::array<uint8_t, 3> fill = {0, 0, 0};
};

/// `options` with `order`, `layout` and `range` all set, for an input or output of a model. As in
/// Windows ML, the `Image.*` metadata counts only for a value that is denoted IMAGE. Throws unless
/// the value is float32, float16 or uint8, of rank 4, and suits the options; and on metadata that
/// cannot be honoured, unless an option overrides it. Where the rank or the channels are free, the
/// layout and the order stay unset unless the options or the metadata give them.
TIERCEL_API PictureOptions resolve_picture_options(const ValueInfo& value,
                                                   const ModelMetadata& metadata,
                                                   const PictureOptions& options = {});

/// A new tensor for `input`, with one batch entry for each picture. Scaling down is antialiased. A
/// free height or width takes that of the region, or of the pictures, which must then agree.
TIERCEL_API Tensor to_tensor(const Picture& picture, const ValueInfo& input,
                             const PictureOptions& options = {});
TIERCEL_API Tensor to_tensor(const std::vector<Picture>& pictures, const ValueInfo& input,
                             const PictureOptions& options = {});

/// As `to_tensor`, but straight into `tensor`, whose type and shape stand for the input's. It
/// must not overlap the pictures.
TIERCEL_API void fill_tensor(const Tensor& tensor, const std::vector<Picture>& pictures,
                             const PictureOptions& options = {});

/// A new RGB or gray picture for each batch entry. Levels are rounded and clamped; NaN is black.
TIERCEL_API std::vector<Picture> to_pictures(const Tensor& tensor,
                                             const PictureOptions& options = {});

/// As `to_pictures`, but into `pictures`, each stretched to its own size. Alpha becomes 255.
TIERCEL_API void fill_pictures(const std::vector<Picture>& pictures, const Tensor& tensor,
                               const PictureOptions& options = {});

/// Which part of a picture goes to which part of the input.
struct PicturePlacement {
  PictureRegion source;
  PictureRegion target;

  /// Maps a point in the input's pixels, such as a detected box's corner, to the picture's.
  std::array<double, 2> to_picture(double x, double y) const {
    const auto real = [](int64_t number) { return static_cast<double>(number); };
    return {real(source.left) + (x - real(target.left)) * real(source.width) / real(target.width),
            real(source.top) + (y - real(target.top)) * real(source.height) / real(target.height)};
  }
};

TIERCEL_API PicturePlacement place_picture(const Picture& picture, const ValueInfo& input,
                                           const PictureOptions& options = {});

/// Each run converts the pictures anew, straight into one input tensor, and allocates nothing for
/// that. A file is read once, here. `options` override the model's metadata, and whatever does not
/// suit the input is refused here.
TIERCEL_API void bind_picture_input(Binding& binding, std::string_view name,
                                    const std::vector<Picture>& pictures,
                                    const PictureOptions& options = {});
TIERCEL_API void bind_picture_input(Binding& binding, std::string_view name, const Picture& picture,
                                    const PictureOptions& options = {});
TIERCEL_API void bind_picture_input(Binding& binding, std::string_view name,
                                    const std::filesystem::path& path,
                                    const PictureOptions& options = {});

/// Each run that succeeds ends by filling these very pictures, as `fill_pictures` does. They may be
/// the input's own, but not another output's.
TIERCEL_API void bind_picture_output(Binding& binding, std::string_view name,
                                     const std::vector<Picture>& pictures,
                                     const PictureOptions& options = {});
TIERCEL_API void bind_picture_output(Binding& binding, std::string_view name,
                                     const Picture& picture, const PictureOptions& options = {});

}  // namespace tiercel
