#include "cpu/block_weights.h"

#include "cpu/pack.h"

namespace tiercel {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);

ZeroPoints zero_points_of(const Graph& graph, const Node& product) {
  const ValueId given = product.input(kBlockZeroPoints);
  if (given == kAbsent) {
    return ZeroPoints::kMiddle;
  }
  return graph.type(given).dtype == DType::kUint8 ? ZeroPoints::kBytes : ZeroPoints::kFloats;
}

void copy_word(const void* source, int64_t index, std::byte* target) {
  std::memcpy(target, static_cast<const std::byte*>(source) + index * kWordBytes, kWordBytes);
}

}  // namespace

BlockWeights::BlockWeights(const Microkernels& kernels, const Graph& graph, const Node& product)
    : matrix_(BlockMatrix::of(product.attributes)),
      format_{matrix_.bits, matrix_.block, zero_points_of(graph, product), matrix_.rounds_input},
      width_(kernels.panel_width) {}

bool BlockWeights::store(const KernelRequest& request, const Node& product) {
  const std::vector<ValueId> ids{product.inputs[1], product.inputs[kBlockScales],
                                 product.input(kBlockZeroPoints)};
  const auto is_given = [&](ValueId id) {
    return id == kAbsent || request.graph.constant(id) != nullptr;
  };
  if (!std::ranges::all_of(ids, is_given) || request.graph.constant(ids[0])->size() == 0) {
    return false;
  }
  const auto data = [&](ValueId id) {
    return id != kAbsent ? request.graph.constant(id)->data() : nullptr;
  };
  const std::string packing = fmt::format("{} columns in blocks of {} times {} bits",
                                          matrix_.columns, matrix_.block, matrix_.bits);
  data_ = reinterpret_cast<const std::byte*>(
      store_floats(request, ids, packing, byte_size() / kWordBytes, [&](float* packed) {
        pack({data(ids[0]), data(ids[1]), data(ids[2])}, reinterpret_cast<std::byte*>(packed));
      }));
  return true;
}

void BlockWeights::pack(const Source& source, std::byte* packed) {
  if (matrix_.columns % width_ != 0) {
    std::fill_n(packed + byte_size() - panel_bytes(), panel_bytes(), std::byte{0});
  }
  for (int64_t column = 0; column < matrix_.columns; ++column) {
    pack_column(source, column, packed + column / width_ * panel_bytes());
  }
  data_ = packed;
}

void BlockWeights::pack_column(const Source& source, int64_t column, std::byte* panel) const {
  const int64_t blocks = matrix_.blocks();
  const int64_t words = matrix_.block * matrix_.bits / 32;
  const int64_t lane = column % width_;
  const int64_t row_bytes = width_ * kWordBytes;
  const int64_t parameter_bytes = format_.parameter_bytes() * width_;
  const void* numbers = source.numbers;
  std::byte* target = panel + lane * kWordBytes;
  for (int64_t index = column * blocks; index < (column + 1) * blocks; ++index) {
    copy_word(source.scales, index, target);
    if (format_.zero_points == ZeroPoints::kFloats) {
      copy_word(source.zero_points, index, target + row_bytes);
    } else if (format_.zero_points == ZeroPoints::kBytes) {
      const uint8_t* own =
          static_cast<const uint8_t*>(source.zero_points) + column * matrix_.zero_point_bytes();
      target[row_bytes - lane * kWordBytes + lane] =
          static_cast<std::byte>(packed_element(own, matrix_.bits, index - column * blocks));
    }
    target += parameter_bytes;
    for (int64_t word = index * words; word < (index + 1) * words; ++word, target += row_bytes) {
      copy_word(numbers, word, target);
    }
  }
}

void BlockWeights::read_column(int64_t column, int64_t count, float* target) const {
  const int64_t lane = column % width_;
  const int per_word = 32 / matrix_.bits;
  const auto* block = reinterpret_cast<const uint8_t*>(panel(column / width_));
  for (int64_t first = 0; first < count; first += matrix_.block) {
    const float scale = read_float(block, lane);
    auto zero = static_cast<float>(matrix_.middle());
    if (format_.zero_points == ZeroPoints::kFloats) {
      zero = read_float(block, width_ + lane);
    } else if (format_.zero_points == ZeroPoints::kBytes) {
      zero = block[width_ * kWordBytes + lane];
    }
    const uint8_t* word = block + format_.parameter_bytes() * width_ + lane * kWordBytes;
    const int64_t end = std::min(first + matrix_.block, count);
    for (int64_t k = first; k < end; word += width_ * kWordBytes) {
      for (int i = 0; i < per_word && k < end; ++i, ++k) {
        target[k] = (static_cast<float>(packed_element(word, matrix_.bits, i)) - zero) * scale;
      }
    }
    block += format_.block_bytes() * width_;
  }
}

}  // namespace tiercel
