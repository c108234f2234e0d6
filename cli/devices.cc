// tiercel devices: where a model can run.
#include <algorithm>

#include "commands.h"
#include "json.h"
#include "text.h"

namespace tiercel::cli {
namespace {

std::optional<std::string> why_no_gpu(const std::vector<DeviceInfo>& found) {
  if (std::ranges::all_of(found, [](const DeviceInfo& info) { return info.device == Device{}; })) {
    try {
      describe({DeviceKind::kCuda, 0});
    } catch (const Error& error) {
      return error.what();
    }
  }
  return std::nullopt;
}

Json device_json(const DeviceInfo& info) {
  return {{"device", to_string(info.device)},
          {"name", info.name},
          {"architecture", info.architecture},
          {"memory_bytes", info.memory_bytes}};
}

}  // namespace

ExitCode devices(const Options& options) {
  const std::vector<DeviceInfo> found = list_devices();
  const std::optional<std::string> reason = why_no_gpu(found);
  if (options.json) {
    Json list = Json::array();
    std::ranges::transform(found, std::back_inserter(list), device_json);
    print_json({{"devices", list}, {"why_no_gpu", reason ? Json(*reason) : Json()}});
    return ExitCode::kSuccess;
  }
  constexpr double kGibibyte = 1 << 30;
  for (const DeviceInfo& info : found) {
    print_line("{:<7} {}, {}, {:.1f} GiB", to_string(info.device), info.name, info.architecture,
               static_cast<double>(info.memory_bytes) / kGibibyte);
  }
  if (reason) {
    print_line("no GPU: {}", *reason);
  }
  return ExitCode::kSuccess;
}

}  // namespace tiercel::cli
