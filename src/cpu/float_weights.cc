#include "cpu/float_weights.h"

#include "cpu/pack.h"
#include "ops/matmul.h"

namespace tiercel {
namespace {

/// Whole panels of a view whose elements have 16 bits. A few rows go across all panels at a time,
/// so that either order of the source is read in whole cache lines.
void pack_halves(const MatrixView matrix, int64_t width, uint16_t* packed) {
  constexpr int64_t kRowsAtOnce = 32;
  const auto* source = static_cast<const std::byte*>(matrix.data);
  const int64_t band = matrix.column_stride == 1 ? kRowsAtOnce : matrix.depth;
  for (int64_t top = 0; top < matrix.depth; top += band) {
    for (int64_t first = 0; first < matrix.columns; first += width) {
      for (int64_t k = top; k < std::min(top + band, matrix.depth); ++k) {
        const int64_t origin = k * matrix.depth_stride + first * matrix.column_stride;
        uint16_t* line = packed + first * matrix.depth + k * width;
        if (matrix.column_stride == 1) {
          std::memcpy(line, source + origin * sizeof(uint16_t), width * sizeof(uint16_t));
          continue;
        }
        for (int64_t i = 0; i < width; ++i) {
          std::memcpy(line + i, source + (origin + i * matrix.column_stride) * sizeof(uint16_t),
                      sizeof(uint16_t));
        }
      }
    }
  }
}

}  // namespace

std::optional<FloatWeights> FloatWeights::of(const KernelRequest& request, const Node& product) {
  const Tensor* matrix = request.graph.constant(product.inputs[1]);
  if (matrix == nullptr || matrix->shape().size() != 2 ||
      request.graph.type(product.outputs[0]).dtype != DType::kFloat32) {
    return std::nullopt;
  }
  const bool transposed = product.attributes.flag(kTransposeB);
  FloatWeights weights(request.kernels, matrix->dtype(), matrix->shape()[transposed ? 1 : 0],
                       matrix->shape()[transposed ? 0 : 1]);
  const int64_t narrow = weights.narrow_columns();
  const int64_t size = narrow / 2 * weights.depth_ +
                       packed_size(request.kernels, weights.depth_, weights.columns_ - narrow);
  weights.data_ = store_floats(
      request, {product.inputs[1]}, transposed ? "transposed matrix" : "matrix", size,
      [&](float* packed) {
        weights.pack(static_cast<const std::byte*>(matrix->data()), transposed, packed);
      });
  return weights;
}

int64_t FloatWeights::narrow_columns() const {
  return type_ == DType::kFloat32 ? 0 : columns_ - columns_ % kernels_->panel_width;
}

void FloatWeights::pack(const std::byte* source, bool transposed, float* packed) const {
  const MatrixView matrix = matrix_view(source, depth_, columns_, transposed);
  if (type_ == DType::kFloat32) {
    return pack_matrix(*kernels_, matrix, packed);
  }
  const int64_t narrow = narrow_columns();
  pack_halves(matrix.columns_from(0, narrow), kernels_->panel_width,
              reinterpret_cast<uint16_t*>(packed));
  const int64_t rest = columns_ - narrow;
  std::vector<float> wide(depth_ * rest);
  for (int64_t i = 0; i < std::ssize(wide); ++i) {
    const int64_t at = i / rest * matrix.depth_stride + (narrow + i % rest) * matrix.column_stride;
    wide[i] = element_as<float>(type_, source + at * sizeof(uint16_t));
  }
  pack_matrix(*kernels_, matrix_view(wide.data(), depth_, rest, false),
              packed + narrow / 2 * depth_);
}

void FloatWeights::read_column(int64_t column, std::byte* target, int64_t stride) const {
  const int64_t first = column - column % kernels_->panel_width;
  const int64_t width =
      std::min(kernels_->panel_width, round_up(columns_ - first, kernels_->lanes));
  const int64_t size = element_size(type_);
  const auto* panel = reinterpret_cast<const std::byte*>(data_) + first * depth_ * size;
  if (type_ != DType::kFloat32 && column >= narrow_columns()) {
    for (int64_t k = 0; k < depth_; ++k) {
      convert(DType::kFloat32, panel + (k * width + column - first) * sizeof(float), type_,
              target + k * stride * size, 1);
    }
    return;
  }
  with_word_type(size, [&]<class Word>(Word) {
    for (int64_t k = 0; k < depth_; ++k) {
      std::memcpy(target + k * stride * sizeof(Word),
                  panel + (k * width + column - first) * sizeof(Word), sizeof(Word));
    }
  });
}

}  // namespace tiercel
