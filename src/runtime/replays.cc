#include "runtime/replays.h"

#include <algorithm>

namespace tiercel {
namespace {

// A caller who feeds results back, or fills one buffer while another is read, takes turns with a
// few sets of addresses.
constexpr size_t kMaxEntries = 8;
// Another thread can spoil a recording, but a kernel that cannot be recorded spoils each.
constexpr int kMaxAttempts = 3;

}  // namespace

void Replays::run(Stream& stream, const std::vector<const void*>& addresses,
                  FunctionRef<void()> queue) {
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& entry) { return entry.addresses == addresses; });
  if (found == entries_.end()) {
    if (entries_.size() == kMaxEntries) {
      entries_.erase(entries_.begin());
    }
    queue();
    entries_.push_back({addresses});
    return;
  }
  std::rotate(found, found + 1, entries_.end());
  Entry& entry = entries_.back();
  if (!entry.recording && entry.attempts < kMaxAttempts) {
    ++entry.attempts;
    entry.recording = stream.record(queue);
  }
  if (entry.recording) {
    stream.replay(*entry.recording);
  } else {
    queue();
  }
}

}  // namespace tiercel
