#include "tiercel/device.h"

#include <charconv>

#include "base/error.h"

namespace tiercel {

Device Device::parse(std::string_view text) {
  if (text == "cpu") {
    return {};
  }
  constexpr std::string_view kNumbered = "cuda:";
  Device device{DeviceKind::kCuda};
  bool valid = text == "cuda";
  if (text.starts_with(kNumbered)) {
    const auto [end, error] =
        std::from_chars(text.begin() + kNumbered.size(), text.end(), device.index);
    valid = error == std::errc() && end == text.end() && device.index >= 0;
  }
  require(valid, "expected the device 'cpu', 'cuda' or 'cuda:N', found '{}'", text);
  return device;
}

std::string to_string(const Device& device) {
  return device.kind == DeviceKind::kCpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

}  // namespace tiercel
