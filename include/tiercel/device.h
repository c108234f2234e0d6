// Names the processor that a Session runs on.
#pragma once

#include <string>
#include <string_view>

#include "tiercel/export.h"

namespace tiercel {

enum class DeviceKind { kCpu, kCuda };

struct TIERCEL_API Device {
  DeviceKind kind = DeviceKind::kCpu;
  int index = 0;

  /// Reads "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view text);

  bool operator==(const Device&) const = default;
};

TIERCEL_API std::string to_string(const Device& device);

}  // namespace tiercel
