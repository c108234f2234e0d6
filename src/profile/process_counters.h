// What the operating system has counted for this process. Nothing here allocates.
#pragma once

#include <cstdint>
#include <optional>

namespace tiercel {

/// On a clock that never goes back.
int64_t wall_nanoseconds();

/// User and kernel time of all threads.
int64_t cpu_nanoseconds();

/// Nothing where /proc is not mounted.
std::optional<int64_t> resident_bytes();

/// The number by which the operating system knows the calling thread.
int32_t thread_number();

}  // namespace tiercel
