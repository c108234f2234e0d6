// Does with a model what a service would. Whatever the model holds, only an Error may come of it.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "tiercel/tiercel.h"

namespace tiercel::fuzz {

/// Lets anything but an Error escape, and also one that blames Tiercel itself.
bool succeeds(FunctionRef<void()> work);

/// Elements for inputs, by name. They are repeated or cut to the shapes that the model declares.
using Feeds = std::map<std::string, Tensor>;

/// Those in the `kFeedField` of a model's bytes.
Feeds read_feeds(std::string_view model);

struct Caps {
  int64_t memory;
  /// A run is cancelled after this.
  std::chrono::milliseconds time;
};

enum class Outcome { kRefused, kFailedToRun, kRan };

/// Compiles the model, runs it, and runs it with larger free sizes. `variety` picks the options.
Outcome exercise(const Model& model, const Feeds& feeds, const Caps& caps, size_t variety);

}  // namespace tiercel::fuzz
