// What the operating system says about the processor: its name, usable cores and cache sizes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tiercel {

/// "CPU" if the operating system does not name it.
std::string processor_name();

/// The cores that this process may keep busy: its affinity mask, capped by its cgroup's quota.
int available_cores();

/// The tightest CPU quota on this process's cgroup and its ancestors, in cores rounded up.
/// `root` is the folder that holds `proc` and `sys`.
std::optional<int> cgroup_core_limit(const std::filesystem::path& root);

/// Bytes of data cache that one core has.
struct CacheSizes {
  int64_t level1;
  int64_t level2;
};

const CacheSizes& cache_sizes();

/// The first core's share of the data cache at this level, as Linux lists it in `root`'s `sys`.
std::optional<int64_t> listed_cache_size(const std::filesystem::path& root, int level);

}  // namespace tiercel
