#include "profile/process_counters.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>

namespace tiercel {
namespace {

int64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

int64_t wall_nanoseconds() { return read_clock(CLOCK_MONOTONIC); }

int64_t cpu_nanoseconds() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

// The file is opened each time, because after a fork a kept descriptor would be the parent's.
std::optional<int64_t> resident_bytes() {
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return std::nullopt;
  }
  std::array<char, 128> text{};
  const ssize_t length = read(file, text.data(), text.size());
  close(file);
  char* end = text.data() + std::max<ssize_t>(length, 0);
  const char* space = std::find(text.data(), end, ' ');
  int64_t pages = 0;
  if (space == end || std::from_chars(space + 1, end, pages).ec != std::errc()) {
    return std::nullopt;
  }
  return pages * sysconf(_SC_PAGESIZE);
}

int32_t thread_number() { return gettid(); }

}  // namespace tiercel
