// Keeps a model or an input from choosing numbers that all meet in one place of a hash table, which
// would make filling it quadratic.
#pragma once

#include <cstdint>
#include <random>

namespace tiercel {

/// Differs from process to process, so no result may depend on the order within a table.
inline int64_t hash_salt() {
  static const int64_t salt = [] {
    std::random_device device;
    return std::uniform_int_distribution<int64_t>()(device);
  }();
  return salt;
}

}  // namespace tiercel
