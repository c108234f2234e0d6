// Names the processor that a Session runs on, and lists those that the machine has.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

struct DeviceInfo {
  Device device;
  std::string name;
  /// What code it runs: "avx2", "sm_90".
  std::string architecture;
  int64_t memory_bytes = 0;
};

/// Throws an Error with the code kDevice, which names what is missing, if it cannot be used.
TIERCEL_API DeviceInfo describe(const Device& device);

/// The CPU, and then each GPU that can be used.
TIERCEL_API std::vector<DeviceInfo> list_devices();

}  // namespace tiercel
