#include "api/linked_state.h"

#include "tensor/gpu_library.h"

namespace tiercel {
namespace {

/// A cache that must move gets room for twice its length, and for the lesser of these beyond that.
/// Moving touches new pages, which costs more than the copy, while room that is untouched is free.
constexpr int64_t kSparePositions = 256;
constexpr int64_t kSpareBytes = int64_t{1} << 20;
constexpr int64_t kShareOfRoom = 64;

}  // namespace

Memory& LinkedState::memory_at(Place place) const {
  return place == Place::kHost ? host_memory() : memory_of(device_);
}

void LinkedState::reserve_spare(const Operand& model, int64_t bytes) {
  if (spare_.tensor.place != model.place) {
    spare_ = {.buffer = Buffer(memory_at(model.place)), .tensor = {.place = model.place}};
  }
  // Growing may fail after it has freed the old memory.
  const int64_t held = std::exchange(spare_.bytes, 0);
  spare_.tensor.data = spare_.buffer.reserve(bytes);
  spare_.bytes = std::max(held, bytes);
  spare_.tensor.dtype = model.dtype;
  spare_.tensor.shape = model.shape;
  spare_.tensor.pitch = 0;
  spare_.capacity = 0;
}

// A cache that this run does not lengthen has the fixed capacity that its caller chose.
void LinkedState::reserve_cache(const Operand& result, size_t axis, int64_t past_length) {
  const auto [lines, length, inner] = around_axis(result.shape, axis);
  const int64_t position_bytes = result.byte_size() / length;
  const int64_t spare = std::min(kSparePositions, kSpareBytes / position_bytes);
  // Near a limit, it takes a share of what is left, since the other caches are about to move too.
  const int64_t affordable = MemoryBudget::room() / kShareOfRoom / position_bytes;
  const int64_t wanted =
      length > past_length ? length + std::min(length + spare, affordable) : length;
  const bool fits = spare_.tensor.place == result.place && spare_.bytes >= result.byte_size();
  reserve_spare(result, fits ? result.byte_size() : checked_multiply(wanted, position_bytes));
  spare_.axis = axis;
  spare_.capacity = spare_.bytes / position_bytes;
  spare_.tensor.pitch = lines > 1 ? spare_.capacity * inner : 0;
}

bool LinkedState::has_room_for(const Operand& result, size_t axis) const {
  if (!is_set_ || axis != current_.axis || result.shape[axis] > current_.capacity ||
      result.shape.size() != shape().size()) {
    return false;
  }
  for (size_t other = 0; other < shape().size(); ++other) {
    if (other != axis && result.shape[other] != shape()[other]) {
      return false;
    }
  }
  return true;
}

// The inputs that a run is given may call for another program than the last run's.
const Operand& LinkedState::feed(const Growth* growth) {
  if (current_.tensor.pitch != 0 && (growth == nullptr || !growth->takes_pitch)) {
    reserve_spare(current_.tensor, current_.tensor.byte_size());
    copy_to_host(spare_.tensor.data);
    std::swap(current_, spare_);
  }
  return current_.tensor;
}

const Operand& LinkedState::aim(const Operand& result, const Growth* growth, const Value& bound) {
  const int64_t bytes = result.byte_size();
  const bool grows = growth != nullptr && bytes > 0 &&
                     (growth->takes_pitch || around_axis(result.shape, growth->axis).outer == 1);
  is_in_place_ = grows && has_room_for(result, growth->axis);
  if (!grows) {
    reserve_spare(result, bytes);
  } else if (!is_in_place_) {
    const std::span<const int64_t> past =
        is_set_ ? std::span<const int64_t>(shape()) : bound.tensor().shape();
    reserve_cache(result, growth->axis, growth->axis < past.size() ? past[growth->axis] : 0);
  }
  target_ = is_in_place_ ? current_.tensor : spare_.tensor;
  target_.shape = result.shape;
  return target_;
}

void LinkedState::commit() {
  is_set_ = true;
  if (is_in_place_) {
    current_.tensor.shape = target_.shape;
    return;
  }
  std::swap(current_, spare_);
  if (current_.capacity > 0) {
    spare_ = {};
  }
}

void LinkedState::forget() {
  is_set_ = false;
  if (current_.bytes > spare_.bytes) {
    std::swap(current_, spare_);
  }
}

void LinkedState::copy_to_host(void* dense) const {
  const Operand& tensor = current_.tensor;
  const int64_t lines = tensor.pitch != 0 ? around_axis(tensor.shape, current_.axis).outer : 1;
  const int64_t bytes = tensor.byte_size() / lines;
  for (int64_t line = 0; line < lines && bytes > 0; ++line) {
    memory_at(tensor.place)
        .download(static_cast<std::byte*>(dense) + line * bytes,
                  line > 0 ? tensor.at(line * tensor.pitch) : tensor.data, bytes);
  }
}

Tensor LinkedState::copy() const {
  Tensor dense = Tensor::allocate(current_.tensor.dtype, to_shape(shape()));
  copy_to_host(dense.address());
  return dense;
}

}  // namespace tiercel
