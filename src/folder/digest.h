// Checksums that find damage as fast as memory can be read. They are no defence against forgery.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/thread_pool.h"

namespace tiercel {

/// The same for any number of threads.
uint64_t digest(std::string_view bytes, ThreadPool& pool = ThreadPool::serial());

/// The release and a digest of the engine's sources, any of which may change what a cache means.
std::string_view engine_identity();

}  // namespace tiercel
