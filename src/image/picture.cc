// The handle to pixels, and the checks on the memory that it is given.
#include "tiercel/picture.h"

#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/integer.h"
#include "image/geometry.h"
#include "image/rows.h"

namespace tiercel {
namespace {

PictureInfo chroma_info(const PictureInfo& luma) {
  return {PixelFormat::kGray, round_up(luma.width, 2), ceil_div(luma.height, 2), luma.stride};
}

/// The bytes of a row that are not padding. An NV12 row of odd width has room for its chroma.
int64_t row_bytes(const PictureInfo& info) {
  return info.format == PixelFormat::kNv12 ? chroma_info(info).width
                                           : info.width * bytes_per_pixel(info.format);
}

/// `info` with a stride that is not 0. Throws unless it can describe a picture.
PictureInfo checked(PictureInfo info) {
  constexpr int64_t kMaxStride = int64_t{1} << 40;
  check_picture_size(info.width, info.height);
  if (info.stride == 0) {
    info.stride = row_bytes(info);
  }
  require(info.stride >= -kMaxStride && info.stride <= kMaxStride,
          "expected a stride of at most {} bytes, found {}", kMaxStride, info.stride);
  require(
      (info.format == PixelFormat::kNv12 ? info.stride : std::abs(info.stride)) >= row_bytes(info),
      "expected a stride of at least {} bytes for {} pixels in {}, found {}", row_bytes(info),
      info.width, to_string(info.format), info.stride);
  return info;
}

int64_t needed_bytes(const PictureInfo& info) {
  const int64_t chroma_rows = info.format == PixelFormat::kNv12 ? chroma_info(info).height : 0;
  return (info.height + chroma_rows - 1) * std::abs(info.stride) + row_bytes(info);
}

}  // namespace

struct __attribute__((visibility("hidden"))) Picture::State {
  PictureInfo info;
  const uint8_t* data;
  bool is_read_only;
  std::shared_ptr<const void> owner;
  std::shared_ptr<const State> chroma = nullptr;

  static std::shared_ptr<const State> view(const PictureInfo& given,
                                           std::span<const uint8_t> memory, bool is_read_only,
                                           std::shared_ptr<const void> owner) {
    const PictureInfo info = checked(given);
    require(memory.data() != nullptr, "expected pixels, found a null pointer");
    require(std::cmp_greater_equal(memory.size(), needed_bytes(info)),
            "expected at least {} bytes for {}x{} pixels in {} with a stride of {}, found {}",
            needed_bytes(info), info.width, info.height, to_string(info.format), info.stride,
            memory.size());
    State state{info, memory.data(), is_read_only, std::move(owner)};
    if (info.format == PixelFormat::kNv12) {
      state.chroma = std::make_shared<State>(
          State{chroma_info(info), &memory[info.height * info.stride], is_read_only, state.owner});
    }
    return std::make_shared<State>(std::move(state));
  }
};

Picture::Picture(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Picture::Picture(PixelFormat format, int64_t width, int64_t height, std::vector<uint8_t> pixels) {
  const PictureInfo info = checked({format, width, height});
  require(std::ssize(pixels) == needed_bytes(info),
          "expected {} bytes for {}x{} pixels in {}, found {}", needed_bytes(info), width, height,
          to_string(format), pixels.size());
  const auto held = std::make_shared<std::vector<uint8_t>>(std::move(pixels));
  state_ = State::view(info, *held, /*is_read_only=*/false, held);
}

Picture Picture::zeros(PixelFormat format, int64_t width, int64_t height) {
  const int64_t bytes = needed_bytes(checked({format, width, height}));
  return {format, width, height, std::vector<uint8_t>(bytes)};
}

Picture Picture::borrow(const PictureInfo& info, void* data, size_t bytes,
                        std::shared_ptr<const void> owner) {
  return Picture(State::view(info, {static_cast<const uint8_t*>(data), bytes},
                             /*is_read_only=*/false, std::move(owner)));
}

Picture Picture::borrow(const PictureInfo& info, const void* data, size_t bytes,
                        std::shared_ptr<const void> owner) {
  return Picture(State::view(info, {static_cast<const uint8_t*>(data), bytes},
                             /*is_read_only=*/true, std::move(owner)));
}

Picture Picture::nv12(const Picture& luma, const Picture& chroma) {
  require(luma.format() == PixelFormat::kGray && chroma.format() == PixelFormat::kGray,
          "expected both planes of NV12 as gray pictures, found {} and {}",
          to_string(luma.format()), to_string(chroma.format()));
  const PictureInfo expected = chroma_info(luma.state_->info);
  require(chroma.width() == expected.width && chroma.height() == expected.height,
          "expected a chroma plane of {}x{} bytes for {}x{} pixels, found {}x{}", expected.width,
          expected.height, luma.width(), luma.height(), chroma.width(), chroma.height());
  State state = *luma.state_;
  state.info.format = PixelFormat::kNv12;
  state.is_read_only = luma.is_read_only() || chroma.is_read_only();
  state.chroma = chroma.state_;
  return Picture(std::make_shared<State>(std::move(state)));
}

PixelFormat Picture::format() const { return state_->info.format; }

int64_t Picture::width() const { return state_->info.width; }

int64_t Picture::height() const { return state_->info.height; }

int64_t Picture::stride() const { return state_->info.stride; }

bool Picture::is_read_only() const { return state_->is_read_only; }

std::span<const uint8_t> Picture::pixels() const {
  const int64_t bytes = (height() - 1) * std::abs(stride()) + width() * bytes_per_pixel(format());
  return {state_->data, static_cast<size_t>(bytes)};
}

std::span<uint8_t> Picture::mutable_pixels() const {
  require(!is_read_only(), "expected a writable picture, found a read-only one");
  return {const_cast<uint8_t*>(state_->data), pixels().size()};
}

Picture Picture::chroma() const {
  require(state_->chroma != nullptr, "expected an NV12 picture, found {}", to_string(format()));
  return Picture(state_->chroma);
}

Picture Picture::to(PixelFormat target) const {
  Picture copy = zeros(target, width(), height());
  if (target == PixelFormat::kNv12 && format() == target) {
    // A detour through RGB would change the levels.
    const auto luma_of = [](const Picture& picture) {
      State state = *picture.state_;
      state.info.format = PixelFormat::kGray;
      return Picture(std::make_shared<State>(std::move(state)));
    };
    PictureCopy(luma_of(*this), luma_of(copy)).run();
    PictureCopy(chroma(), copy.chroma()).run();
  } else {
    PictureCopy(*this, copy).run();
  }
  return copy;
}

}  // namespace tiercel
