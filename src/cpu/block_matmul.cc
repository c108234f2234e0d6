// The product with weights that are quantised in blocks. They are multiplied as they are stored,
// unless there are enough rows of floats to pay for widening a few panels at a time.
#include "base/processor.h"
#include "cpu/block_weights.h"
#include "cpu/gemm.h"
#include "cpu/product_kernel.h"

namespace tiercel {
namespace {

constexpr int64_t kLeastWidenedRows = 9;
// Enough rows that widening a panel once more for the next ones hardly counts.
constexpr int64_t kWidenedTaskRows = 64 * kGemmRows;
/// The widest panel of any instruction set.
constexpr int64_t kWidestPanel = 64;

/// One run of the kernel.
class BlockProduct {
 public:
  BlockProduct(const Microkernels& kernels, const KernelContext& context,
               const BlockWeights& weights, const FusedOutput& output)
      : kernels_(kernels),
        context_(context),
        weights_(weights),
        output_(output),
        depth_(weights.matrix().depth),
        rows_(context.output().size() / weights.matrix().columns) {}

  void run(const BlockPanelKernels& microkernels) const {
    if (weights_.format().rounds_input) {
      multiply_chunks(microkernels.rounded);
    } else if (rows_ < kLeastWidenedRows) {
      multiply_chunks(microkernels.floats);
    } else {
      multiply_widened(microkernels);
    }
  }

 private:
  const float* row(int64_t index) const {
    return context_.input(0).as<float>() + index * context_.input(0).row_stride();
  }

  Range columns_of(Range panels) const {
    const int64_t width = kernels_.panel_width;
    return {panels.begin * width, std::min(panels.end * width, weights_.matrix().columns)};
  }

  /// Shares out blocks of at most `most_rows` rows and of whole panels.
  void for_each_block(int64_t most_rows, FunctionRef<void(Range, Range, int)> visit) const {
    const int64_t row_parts = ceil_div(rows_, most_rows);
    // Beyond a few, each row takes about a quarter as long as reading the weights does.
    const int64_t effort = weights_.byte_size() * ceil_div(std::min(rows_, most_rows), 4);
    const int64_t parts = std::min(streaming_tasks(context_.pool, effort), weights_.panels());
    context_.pool.run(row_parts * parts, [&](int64_t task, int thread) {
      visit(split_evenly(rows_, row_parts, task % row_parts),
            split_evenly(weights_.panels(), parts, task / row_parts), thread);
    });
  }

  template <class Chunk>
  void multiply_chunks(const ChunkKernels<Chunk>& microkernels) const {
    const BlockFormat& format = weights_.format();
    auto* chunks = context_.scratch<Chunk>(rows_ * ceil_div(depth_, format.chunk()));
    context_.pool.run_ranges(rows_, depth_, [&](Range rows, int) {
      for (int64_t index = rows.begin; index < rows.end; ++index) {
        microkernels.prepare(format, {row(index), row(index) + depth_}, chunks + index, rows_);
      }
    });
    for_each_block(kMostBlockRows, [&](Range rows, Range panels, int) {
      multiply_panels(rows, panels, [&](const PanelRun& run) {
        microkernels.multiply(format, chunks + rows.begin, rows_, run);
      });
    });
  }

  void multiply_panels(Range rows, Range panels,
                       FunctionRef<void(const PanelRun&)> multiply) const {
    const Range columns = columns_of(panels);
    const int64_t whole = columns.size() / kernels_.panel_width;
    if (whole > 0) {
      multiply({weights_.panel(panels.begin), weights_.panel_bytes(), whole, depth_, rows.size(),
                output_.at(rows.begin, columns.begin), output_.stride,
                output_.epilogue(rows.begin, columns.begin)});
    }
    if (whole < panels.size()) {
      std::array<float, kMostBlockRows * kWidestPanel> sums;
      multiply({weights_.panel(panels.end - 1),
                weights_.panel_bytes(),
                1,
                depth_,
                rows.size(),
                sums.data(),
                kWidestPanel,
                {}});
      write_last_panel(sums.data(), rows, columns_of({panels.end - 1, panels.end}));
    }
    output_.finish(kernels_, rows, columns);
  }

  void write_last_panel(const float* sums, Range rows, Range columns) const {
    for (int64_t index = rows.begin; index < rows.end; ++index, sums += kWidestPanel) {
      const Epilogue epilogue = output_.epilogue(index, columns.begin);
      for (int64_t i = 0; i < columns.size(); ++i) {
        const float sum = sums[i] + (epilogue.bias != nullptr ? epilogue.bias[i] : 0) +
                          (epilogue.addend != nullptr ? epilogue.addend[i] : 0);
        *output_.at(index, columns.begin + i) =
            std::min(std::max(sum, epilogue.low), epilogue.high);
      }
    }
  }

  void multiply_widened(const BlockPanelKernels& microkernels) const {
    const int64_t width = kernels_.panel_width;
    const int64_t panel_size = depth_ * width;
    const int64_t fitting = cache_sizes().level2 / 8 / int64_t{sizeof(float)};
    const int64_t group = std::max<int64_t>(fitting / panel_size, 1);
    const int64_t buffer_size = group * panel_size + kSmallestBlock * width;
    auto* buffers = context_.scratch<float>(buffer_size * context_.pool.size());
    for_each_block(kWidenedTaskRows, [&](Range rows, Range panels, int thread) {
      float* wide = buffers + thread * buffer_size;
      for (int64_t first = panels.begin; first < panels.end; first += group) {
        const int64_t end = std::min(first + group, panels.end);
        for (int64_t panel = first; panel < end; ++panel) {
          microkernels.widen(weights_.format(), weights_.panel(panel), depth_,
                             columns_of({panel, panel + 1}).size(),
                             wide + (panel - first) * panel_size);
        }
        multiply(kernels_, {.rows = {row(rows.begin), rows.size(), context_.input(0).row_stride()},
                            .depth = depth_,
                            .weights = wide,
                            .columns = columns_of({first, end}).size(),
                            .output = output_.from(rows.begin, first * width)});
      }
    });
  }

  const Microkernels& kernels_;
  const KernelContext& context_;
  const BlockWeights& weights_;
  FusedOutput output_;
  int64_t depth_;
  int64_t rows_;
};

class BlockMatMul final : public ProductKernel {
 public:
  explicit BlockMatMul(const KernelRequest& request)
      : ProductKernel(request),
        microkernels_(block_panel_kernels(request.kernels)),
        weights_(request.kernels, request.graph, request.node),
        is_packed_(weights_.store(request, request.node)) {}

  std::string_view name() const override {
    return weights_.format().rounds_input ? "block_gemm_int8" : "block_gemm";
  }

  KernelTraits traits() const override {
    return traits_with(is_packed_ ? 1U << 1 | 1U << kBlockScales | 1U << kBlockZeroPoints : 0,
                       is_packed_);
  }

  void run(KernelContext& context) const override {
    BlockWeights weights = weights_;
    if (!is_packed_) {
      if (context.input(1).size() == 0) {
        return write_without_weights(context);
      }
      const bool has_zero_points = context.has(kBlockZeroPoints);
      weights.pack({context.input(1).data, context.input(kBlockScales).data,
                    has_zero_points ? context.input(kBlockZeroPoints).data : nullptr},
                   context.scratch<std::byte>(weights.byte_size()));
    }
    BlockProduct(kernels_, context, weights, fused_output(context, weights.matrix().columns))
        .run(microkernels_);
  }

 private:
  /// Empty weights stand for zeros, as does a product of no depth.
  void write_without_weights(const KernelContext& context) const {
    const int64_t columns = weights_.matrix().columns;
    const float* nothing = context.output().as<float>();
    multiply(kernels_, {.rows = {nothing, context.output().size() / columns, 0},
                        .depth = 0,
                        .weights = nothing,
                        .columns = columns,
                        .output = fused_output(context, columns)});
  }

  const BlockPanelKernels& microkernels_;
  BlockWeights weights_;
  bool is_packed_;
};

}  // namespace

std::unique_ptr<Kernel> make_block_matmul(const KernelRequest& request) {
  const Node& node = request.node;
  return node.op == kBlockMatMulOp && node.input(kBlockIndices) == kAbsent &&
                 request.kernels.panel_width <= kWidestPanel
             ? std::make_unique<BlockMatMul>(request)
             : nullptr;
}

}  // namespace tiercel
