#include "cpu/float_weights.h"

#include "ops/matmul.h"

namespace tiercel {
namespace {

constexpr int64_t kDeepestSlice = 1536;

/// Whole panels of a view whose elements have 16 bits.
void pack_halves(const Microkernels& kernels, const MatrixView matrix, void* packed) {
  constexpr int64_t kSize = sizeof(uint16_t);
  if (matrix.column_stride == 1) {
    return copy_panels(kernels, matrix, kSize, packed);
  }
  const int64_t width = kernels.panel_width;
  for (int64_t column = 0; column < matrix.columns; ++column) {
    const auto* source =
        static_cast<const std::byte*>(matrix.data) + column * matrix.column_stride * kSize;
    auto* target = static_cast<std::byte*>(packed) +
                   (column / width * width * matrix.depth + column % width) * kSize;
    for (int64_t k = 0; k < matrix.depth; ++k) {
      std::memcpy(target + k * width * kSize, source + k * matrix.depth_stride * kSize, kSize);
    }
  }
}

}  // namespace

FloatWeights::FloatWeights(const Microkernels& kernels, DType type, int64_t depth, int64_t columns)
    : kernels_(&kernels), type_(type), depth_(depth), columns_(columns) {
  const int64_t slices = ceil_div(depth, kDeepestSlice);
  slice_depth_ = round_up(ceil_div(depth, slices), kFloatsPerLine);
}

std::optional<FloatWeights> FloatWeights::of(const KernelRequest& request, const Node& product) {
  const Tensor* matrix = request.graph.constant(product.inputs[1]);
  if (matrix == nullptr || matrix->shape().size() != 2 || matrix->size() == 0 ||
      request.graph.type(product.outputs[0]).dtype != DType::kFloat32) {
    return std::nullopt;
  }
  const bool transposed = product.attributes.flag(kTransposeB);
  const int64_t depth = matrix->shape()[transposed ? 1 : 0];
  FloatWeights weights(request.kernels, matrix->dtype(), depth,
                       matrix->shape()[transposed ? 0 : 1]);
  const auto pack_slices = [&](float* packed) {
    for (int64_t first = 0; first < depth; first += weights.slice_depth_) {
      MatrixView slice = matrix_view(nullptr, depth, weights.columns_, transposed);
      slice.data = static_cast<const std::byte*>(matrix->data()) +
                   first * slice.depth_stride * element_size(weights.type_);
      slice.depth = weights.slice_from(first).size();
      weights.pack(slice, packed + first * weights.floats_per_step());
    }
  };
  weights.data_ =
      store_floats(request, {product.inputs[1]}, transposed ? "transposed slices" : "slices",
                   depth * weights.floats_per_step(), pack_slices);
  return weights;
}

int64_t FloatWeights::narrow_columns() const {
  return type_ == DType::kFloat32 ? 0 : columns_ - columns_ % kernels_->panel_width;
}

int64_t FloatWeights::floats_per_step() const {
  return packed_size(*kernels_, 1, columns_) - narrow_columns() / 2;
}

void FloatWeights::pack(const MatrixView& slice, float* packed) const {
  if (type_ == DType::kFloat32) {
    return pack_matrix(*kernels_, slice, packed);
  }
  const int64_t narrow = narrow_columns();
  pack_halves(*kernels_, slice.columns_from(0, narrow), packed);
  const int64_t rest = columns_ - narrow;
  std::vector<float> wide(slice.depth * rest);
  for (int64_t i = 0; i < std::ssize(wide); ++i) {
    const int64_t at = i / rest * slice.depth_stride + (narrow + i % rest) * slice.column_stride;
    wide[i] =
        element_as<float>(type_, static_cast<const std::byte*>(slice.data) + at * sizeof(uint16_t));
  }
  pack_matrix(*kernels_, matrix_view(wide.data(), slice.depth, rest, false),
              packed + narrow / 2 * slice.depth);
}

void FloatWeights::read_column(int64_t column, std::byte* target, int64_t stride) const {
  for (int64_t first = 0; first < depth_; first += slice_depth_) {
    read_column_of(slice_from(first), column, target + first * stride * element_size(type_),
                   stride);
  }
}

void FloatWeights::read_column_of(Range slice, int64_t column, std::byte* target,
                                  int64_t stride) const {
  const int64_t first = column - column % kernels_->panel_width;
  const int64_t width =
      std::min(kernels_->panel_width, round_up(columns_ - first, kernels_->lanes));
  const int64_t size = element_size(type_);
  const auto* panel = reinterpret_cast<const std::byte*>(data(slice)) + first * slice.size() * size;
  if (type_ != DType::kFloat32 && column >= narrow_columns()) {
    for (int64_t k = 0; k < slice.size(); ++k) {
      convert(DType::kFloat32, panel + (k * width + column - first) * sizeof(float), type_,
              target + k * stride * size, 1);
    }
    return;
  }
  with_word_type(size, [&]<class Word>(Word) {
    for (int64_t k = 0; k < slice.size(); ++k) {
      std::memcpy(target + k * stride * sizeof(Word),
                  panel + (k * width + column - first) * sizeof(Word), sizeof(Word));
    }
  });
}

}  // namespace tiercel
