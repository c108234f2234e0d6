#include <unistd.h>

#include "base/processor.h"
#include "cpu/cpu_backend.h"
#include "tensor/gpu_library.h"

namespace tiercel {

DeviceInfo describe(const Device& device) {
  if (device.kind != DeviceKind::kCpu) {
    return gpu_of(device).info();
  }
  return {{},
          processor_name(),
          choose_instruction_set({}),
          sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices{describe({})};
  int count = 0;
  try {
    count = gpu_library().count();
  } catch (const Error&) {
    // `describe` tells why.
  }
  for (int index = 0; index < count; ++index) {
    try {
      devices.push_back(describe({DeviceKind::kCuda, index}));
    } catch (const Error&) {
      // One GPU that is too old does not hide the others.
    }
  }
  return devices;
}

}  // namespace tiercel
