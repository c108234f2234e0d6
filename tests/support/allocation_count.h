// Replaces operator new, through which all of the engine's memory comes, with one that counts.
#pragma once

#include <cstdint>

namespace tiercel::testing {

/// Calls so far, on all threads.
int64_t allocation_count();

}  // namespace tiercel::testing
