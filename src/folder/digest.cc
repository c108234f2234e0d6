#include "folder/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <vector>

#include "engine_identity.h"

namespace tiercel {

uint64_t digest(std::string_view bytes, ThreadPool& pool) {
  constexpr int64_t kPiece = int64_t{1} << 20;
  std::vector<uint64_t> sums(ceil_div(std::ssize(bytes), kPiece));
  pool.run(std::ssize(sums), [&](int64_t index, int /*thread*/) {
    const std::string_view piece = bytes.substr(index * kPiece, kPiece);
    sums[index] = XXH3_64bits(piece.data(), piece.size());
  });
  return XXH3_64bits(sums.data(), sums.size() * sizeof(uint64_t));
}

std::string_view engine_identity() { return kEngineIdentity; }

}  // namespace tiercel
