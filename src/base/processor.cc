#include "base/processor.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <string>
#include <thread>

#include "base/integer.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

/// No limit reads as "max" in cgroup v2 and as -1 in v1; neither gives a positive number.
std::optional<int> quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return static_cast<int>(ceil_div(quota, period));
}

/// A mask is hexadecimal, in groups with commas between them.
int count_cores(const fs::path& mask_file) {
  std::ifstream mask(mask_file);
  int cores = 0;
  for (uint32_t group = 0; mask >> std::hex >> group; mask.ignore()) {
    cores += std::popcount(group);
  }
  return cores;
}

/// The C library asks an x86 processor itself. On Arm it has no answer.
int64_t cache_size(int name, int level, int64_t typical) {
  const int64_t bytes = sysconf(name);
  return bytes > 0 ? bytes : listed_cache_size("/", level).value_or(typical);
}

}  // namespace

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (const size_t colon = line.find(": ");
        line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "CPU";
}

std::optional<int> cgroup_core_limit(const fs::path& root) {
  std::optional<int> limit;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A container sees its own group at the mount point, so the walk goes all the way up.
    const fs::path mount = root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      if (const std::optional<int> quota = quota_of(mount / path)) {
        limit = std::min(*quota, limit.value_or(*quota));
      }
      if (path.empty()) {
        break;
      }
    }
  }
  return limit;
}

int available_cores() {
  cpu_set_t mask;
  const int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                        ? CPU_COUNT(&mask)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cores, cgroup_core_limit("/").value_or(cores)));
}

std::optional<int64_t> listed_cache_size(const fs::path& root, int level) {
  for (int index = 0;; ++index) {
    const fs::path cache =
        root / ("sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index));
    int its_level = 0;
    if (!(std::ifstream(cache / "level") >> its_level)) {
      return std::nullopt;
    }
    std::string type;
    int32_t kilobytes = 0;
    std::ifstream(cache / "type") >> type;
    std::ifstream(cache / "size") >> kilobytes;
    if (its_level == level && type != "Instruction" && kilobytes > 0) {
      return int64_t{kilobytes} * 1024 / std::max(count_cores(cache / "shared_cpu_map"), 1);
    }
  }
}

const CacheSizes& cache_sizes() {
  static const CacheSizes sizes{cache_size(_SC_LEVEL1_DCACHE_SIZE, 1, 32 << 10),
                                cache_size(_SC_LEVEL2_CACHE_SIZE, 2, 512 << 10)};
  return sizes;
}

}  // namespace tiercel
