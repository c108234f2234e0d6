// Replays a stretch of a device's steps, while their sizes and addresses stay as they were.
#pragma once

#include <memory>
#include <vector>

#include "ops/stream.h"

namespace tiercel {

class Replays {
 public:
  /// Has `stream` do the work of `queue`, whose kernels touch `addresses`. The first call with them
  /// runs it, the second records it, and later ones only replay.
  void run(Stream& stream, const std::vector<const void*>& addresses, FunctionRef<void()> queue);

  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::vector<const void*> addresses;
    std::unique_ptr<Recording> recording = {};
    int attempts = 0;
  };

  /// The last used comes last.
  std::vector<Entry> entries_;
};

}  // namespace tiercel
