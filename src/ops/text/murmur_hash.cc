// ONNX Runtime's MurmurHash3: the 32-bit variant of Appleby's hash, over each element's bytes.
#include <bit>

#include "ops/op_def.h"

namespace tiercel {
namespace {

/// Up to four bytes as a little-endian word, scrambled. No bytes give 0.
uint32_t scrambled_word(std::string_view bytes) {
  uint32_t word = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    word |= uint32_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  }
  return std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
}

uint32_t murmur_hash(std::string_view bytes, uint32_t seed) {
  const auto length = static_cast<uint32_t>(bytes.size());
  uint32_t hash = seed;
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) {
    hash = std::rotl(hash ^ scrambled_word({bytes.data(), 4}), 13) * 5 + 0xE6546B64U;
  }
  hash ^= scrambled_word(bytes) ^ length;
  hash = (hash ^ (hash >> 16)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13)) * 0xC2B2AE35U;
  return hash ^ (hash >> 16);
}

void infer_hash(ShapeContext& context) {
  const DType dtype = context.dtype(0);
  require(dtype == DType::kString || (is_numeric(dtype) && bit_width(dtype) >= 32),
          "expected strings or numbers of 32 or 64 bits, found {}", dtype);
  const bool is_unsigned = context.attributes.flag("positive", true);
  context.output() =
      Type::tensor(is_unsigned ? DType::kUint32 : DType::kInt32, context.type(0).shape);
}

void run_hash(KernelContext& context) {
  constexpr int64_t kHashCost = 16;
  const Operand& input = context.input(0);
  const auto seed = static_cast<uint32_t>(context.attributes.integer("seed", 0));
  const int64_t bytes = element_size(input.dtype);
  auto* hashes = context.output().as<uint32_t>();
  context.pool.run_ranges(input.size(), kHashCost, [&](Range range, int) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      hashes[i] = murmur_hash(input.dtype == DType::kString
                                  ? input.as<StringRef>()[i].view()
                                  : std::string_view(input.as<char>() + i * bytes, bytes),
                              seed);
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"com.microsoft.MurmurHash3",
     {1, 1},
     infer_hash,
     run_hash,
     kAnyElements | kAnyRank | kExactTypes},
});

}  // namespace

std::span<const OpDef> murmur_hash_ops() { return kOps; }

}  // namespace tiercel
