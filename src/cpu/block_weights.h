// The weights of a product that are quantised in blocks, in the panels that its microkernels read.
#pragma once

#include "cpu/kernels.h"
#include "microkernels/panels.h"
#include "ops/quantized/block_matmul.h"

namespace tiercel {

class BlockWeights {
 public:
  /// The product's inputs, which need not be aligned. The floats among them are float32.
  struct Source {
    const void* numbers;
    const void* scales;
    const void* zero_points;
  };

  /// Only the layout, for a node whose operator is kBlockMatMulOp.
  BlockWeights(const Microkernels& kernels, const Graph& graph, const Node& product);

  /// Packs the weights into the store. Returns false, and does nothing, unless all are constants.
  bool store(const KernelRequest& request, const Node& product);

  /// Packs them into `byte_size()` bytes that the caller keeps.
  void pack(const Source& source, std::byte* packed);

  const BlockMatrix& matrix() const { return matrix_; }
  const BlockFormat& format() const { return format_; }
  int64_t panels() const { return ceil_div(matrix_.columns, width_); }
  int64_t panel_bytes() const { return matrix_.blocks() * format_.block_bytes() * width_; }
  int64_t byte_size() const { return panels() * panel_bytes(); }
  const std::byte* panel(int64_t index) const { return data_ + index * panel_bytes(); }

  /// The first `count` real numbers of a column.
  void read_column(int64_t column, int64_t count, float* target) const;

 private:
  void pack_column(const Source& source, int64_t column, std::byte* panel) const;

  BlockMatrix matrix_;
  BlockFormat format_;
  int64_t width_;
  const std::byte* data_ = nullptr;
};

}  // namespace tiercel
