// The picture library, for `tiercel._picture` and `tiercel._picture_tensors`.
#include "tiercel/picture.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <filesystem>
#include <vector>

#include "interpreter.h"
#include "parts.h"
#include "text.h"

namespace tiercel::python {
namespace {

namespace nb = nanobind;

using Pictures = std::vector<Picture>;
using Bytes = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;

Picture view(const PictureInfo& info, nb::handle array, bool writable) {
  const auto bytes = nb::cast<Bytes>(array, /*convert=*/false);
  return writable ? Picture::borrow(info, const_cast<uint8_t*>(bytes.data()), bytes.size(),
                                    keep_alive(array))
                  : Picture::borrow(info, bytes.data(), bytes.size(), keep_alive(array));
}

/// A flat array over `picture.pixels()`. Python marks it read-only where it must be.
nb::object pixels_of(const Picture& picture) {
  const std::span<const uint8_t> pixels = picture.pixels();
  return nb::ndarray<nb::numpy, uint8_t>(const_cast<uint8_t*>(pixels.data()), {pixels.size()},
                                         hold(picture))
      .cast();
}

/// Python reports a damaged file as a damaged model, so a picture's is called a wrong argument.
template <class Source>
Picture load(const Source& source) {
  try {
    const Unlocked unlocked;
    return load_picture(source);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidFile) {
      throw;
    }
    throw Error(ErrorCode::kInvalidArgument, error.what());
  }
}

Picture load_path(const nb::bytes& path) { return load(to_path(path)); }

Picture load_bytes(const nb::bytes& contents) {
  return load(std::as_bytes(std::span(contents.c_str(), contents.size())));
}

void save(const Picture& picture, const nb::bytes& path, int quality) {
  const std::filesystem::path file = to_path(path);
  const Unlocked unlocked;
  save_picture(picture, file, quality);
}

void bind_enums(nb::module_& module) {
  nb::enum_<PixelFormat>(module, "PixelFormat")
      .value("BGRA", PixelFormat::kBgra)
      .value("RGBA", PixelFormat::kRgba)
      .value("BGR", PixelFormat::kBgr)
      .value("RGB", PixelFormat::kRgb)
      .value("GRAY", PixelFormat::kGray)
      .value("NV12", PixelFormat::kNv12);
  nb::enum_<ChannelOrder>(module, "ChannelOrder")
      .value("BGR", ChannelOrder::kBgr)
      .value("RGB", ChannelOrder::kRgb)
      .value("GRAY", ChannelOrder::kGray);
  nb::enum_<PictureLayout>(module, "PictureLayout")
      .value("NCHW", PictureLayout::kNchw)
      .value("NHWC", PictureLayout::kNhwc);
  nb::enum_<PixelRange>(module, "PixelRange")
      .value("ZERO_TO_255", PixelRange::kZeroTo255)
      .value("ZERO_TO_ONE", PixelRange::kZeroToOne)
      .value("MINUS_ONE_TO_ONE", PixelRange::kMinusOneToOne)
      .value("SIXTEEN_TO_235", PixelRange::kSixteenTo235);
  nb::enum_<PictureFit>(module, "PictureFit")
      .value("CROP", PictureFit::kCrop)
      .value("STRETCH", PictureFit::kStretch)
      .value("LETTERBOX", PictureFit::kLetterbox);
}

std::array<int64_t, 4> to_numbers(const PictureRegion& region) {
  return {region.left, region.top, region.width, region.height};
}

void bind_structures(nb::module_& module) {
  nb::class_<PictureInfo>(module, "PictureInfo")
      .def(nb::init<PixelFormat, int64_t, int64_t, int64_t>());
  nb::class_<PictureRegion>(module, "PictureRegion")
      .def(nb::init<int64_t, int64_t, int64_t, int64_t>());
  nb::class_<PictureOptions>(module, "PictureOptions")
      .def(nb::init<>())
      .def_rw("order", &PictureOptions::order)
      .def_rw("layout", &PictureOptions::layout)
      .def_rw("range", &PictureOptions::range)
      .def_rw("mean", &PictureOptions::mean)
      .def_rw("deviation", &PictureOptions::deviation)
      .def_rw("region", &PictureOptions::region)
      .def_rw("fit", &PictureOptions::fit)
      .def_rw("fill", &PictureOptions::fill);
  nb::class_<Picture>(module, "Picture")
      .def_static("view", &view)
      .def_static("zeros", &Picture::zeros)
      .def_static("nv12", &Picture::nv12)
      .def_static("load_path", &load_path)
      .def_static("load_bytes", &load_bytes)
      .def_prop_ro("format", &Picture::format)
      .def_prop_ro("width", &Picture::width)
      .def_prop_ro("height", &Picture::height)
      .def_prop_ro("stride", &Picture::stride)
      .def_prop_ro("is_read_only", &Picture::is_read_only)
      .def("pixels", &pixels_of)
      .def("chroma", &Picture::chroma)
      .def("to", &Picture::to, nb::call_guard<Unlocked>())
      .def("save", &save);
}

}  // namespace

void bind_pictures(nb::module_& module) {
  bind_enums(module);
  bind_structures(module);
  const nb::call_guard<Unlocked> unlocked;
  module.def("resolve_picture_options",
             [](const Session& session, const ValueInfo& value, const PictureOptions& options) {
               return resolve_picture_options(value, session.metadata(), options);
             });
  module.def(
      "pictures_to_tensor",
      [](const Pictures& pictures, const ValueInfo& input, const PictureOptions& options) {
        return Value(tiercel::to_tensor(pictures, input, options));
      },
      unlocked);
  module.def(
      "fill_tensor",
      [](const Value& tensor, const Pictures& pictures, const PictureOptions& options) {
        fill_tensor(tensor.tensor(), pictures, options);
      },
      unlocked);
  module.def(
      "to_pictures",
      [](const Value& tensor, const PictureOptions& options) {
        return to_pictures(tensor.tensor(), options);
      },
      unlocked);
  module.def("place_picture",
             [](const Picture& picture, const ValueInfo& input, const PictureOptions& options) {
               const PicturePlacement placement = place_picture(picture, input, options);
               return std::array{to_numbers(placement.source), to_numbers(placement.target)};
             });
  module.def("bind_picture_input", [](Binding& binding, const nb::str& name,
                                      const Pictures& pictures, const PictureOptions& options) {
    bind_picture_input(binding, encode(name), pictures, options);
  });
  module.def("bind_picture_output", [](Binding& binding, const nb::str& name,
                                       const Pictures& pictures, const PictureOptions& options) {
    bind_picture_output(binding, encode(name), pictures, options);
  });
}

}  // namespace tiercel::python
