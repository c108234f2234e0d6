// 3x3 convolution by Winograd's method. Squares of the picture become coefficients, each
// coefficient takes one matrix product over the channels, and the products become squares of the
// output. With tiles of 4x4 that is a quarter of the multiplications, and four times the weights.
#include <algorithm>

#include "base/processor.h"
#include "cpu/conv_kernel.h"
#include "cpu/gemm.h"

namespace tiercel {
namespace {

constexpr int64_t kMaxCoefficients = 36;

int64_t coefficient_count(const WinogradKernels& method) {
  return (method.tile + 2) * (method.tile + 2);
}

/// target = sum of weights[i] * (the row at source + i * stride).
void combine_rows(const std::array<float, 3>& weights, const float* source, int64_t stride,
                  int64_t length, float* target) {
  for (int64_t i = 0; i < length; ++i) {
    target[i] = weights[0] * source[i] + weights[1] * source[stride + i] +
                weights[2] * source[2 * stride + i];
  }
}

/// Writes a packed matrix for each coefficient, one after another.
void transform_filter(const Microkernels& kernels, const WinogradKernels& method,
                      const Filter& filter, float* packed) {
  const int64_t side = method.tile + 2;
  const int64_t matrix_size = packed_size(kernels, filter.inputs, filter.outputs);
  std::vector<float> taps(9 * filter.inputs * kernels.panel_width);
  std::vector<float> halfway(3 * filter.inputs * kernels.panel_width);
  for (int64_t first = 0; first < filter.outputs; first += kernels.panel_width) {
    const MatrixView panel = filter.matrix(0).columns_from(first, kernels.panel_width);
    pack_matrix(kernels, panel, taps.data());
    const int64_t length = packed_size(kernels, filter.inputs, panel.columns);
    for (int64_t y = 0; y < side; ++y) {
      combine_rows(method.filter_transform[y], taps.data(), 3 * length, 3 * length, halfway.data());
      for (int64_t x = 0; x < side; ++x) {
        combine_rows(method.filter_transform[x], halfway.data(), length, length,
                     packed + (y * side + x) * matrix_size + first * filter.inputs);
      }
    }
  }
}

struct Plan {
  Window window;
  int64_t tiles_across = 0;
  int64_t tiles_down = 0;
  /// Tiles go through all three stages in blocks of at most this many.
  int64_t block_tiles = 0;
  /// A pixel of padding.
  std::vector<float> zeros;

  int64_t tile_count() const { return window.batch * tiles_down * tiles_across; }
};

/// The coefficients of a block of tiles: [coefficient][tile][channel].
struct Coefficients {
  Coefficients(const Microkernels& kernels, int64_t tiles, int64_t channels)
      : tile_stride(round_up(channels, kernels.lanes)),
        stride(round_up(tiles * tile_stride, 2 * kFloatsPerLine) + kFloatsPerLine) {}

  int64_t tile_stride;
  /// An odd number of cache lines, which puts the rows of one tile in different cache sets.
  int64_t stride;
  float* data = nullptr;
};

class WinogradConv final : public ConvKernel {
 public:
  WinogradConv(const KernelRequest& request, const Filter& filter, const WinogradKernels& method)
      : ConvKernel(request),
        method_(method),
        matrix_size_(packed_size(kernels_, filter.inputs, filter.outputs)),
        weights_(store_weights(
            request, name(), coefficient_count(method) * matrix_size_,
            [&](float* packed) { transform_filter(kernels_, method, filter, packed); })) {}

  std::string_view name() const override {
    return method_.tile == 2 ? "winograd2x2" : "winograd4x4";
  }

  void plan(KernelContext& context) const override {
    auto& plan = context.state<Plan>();
    plan.window = window_of(context);
    plan.tiles_across = ceil_div(plan.window.x().output, method_.tile);
    plan.tiles_down = ceil_div(plan.window.y().output, method_.tile);
    plan.zeros.resize(plan.window.in_channels);
    // A block's coefficients should stay in the cache, but each block reads all the weights, and
    // weights far larger than the cache need many tiles to pay for that.
    const int64_t bytes = coefficient_count(method_) * sizeof(float);
    const int64_t fitting =
        cache_sizes().level2 / 2 / (bytes * (plan.window.in_channels + plan.window.out_channels));
    const int64_t least =
        bytes * matrix_size_ > 4 * cache_sizes().level2 ? 9 * kGemmRows : 4 * kGemmRows;
    plan.block_tiles =
        std::min(std::max(fitting / kGemmRows * kGemmRows, least), plan.tile_count());
  }

  void run(KernelContext& context) const override {
    const auto& plan = context.state<Plan>();
    const int64_t blocks = ceil_div(plan.tile_count(), plan.block_tiles);
    // With few blocks, the threads share each stage of each block instead.
    const bool by_block = blocks >= 4 * context.pool.size();
    const Coefficients inputs(kernels_, plan.block_tiles, plan.window.in_channels);
    const Coefficients products(kernels_, plan.block_tiles, plan.window.out_channels);
    const int64_t input_size = coefficient_count(method_) * inputs.stride;
    const int64_t size = input_size + coefficient_count(method_) * products.stride;
    auto* scratch = context.scratch<float>(size * (by_block ? context.pool.size() : 1));
    (by_block ? context.pool : ThreadPool::serial()).run(blocks, [&](int64_t index, int thread) {
      Block block{
          {index * plan.block_tiles, std::min((index + 1) * plan.block_tiles, plan.tile_count())},
          inputs,
          products};
      block.inputs.data = scratch + thread * size;
      block.products.data = block.inputs.data + input_size;
      run_block(context, plan, block, by_block ? ThreadPool::serial() : context.pool);
    });
  }

 private:
  struct Block {
    Range tiles;
    Coefficients inputs;
    Coefficients products;
  };

  /// Of a tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(const Plan& plan, int64_t tile) const {
    const int64_t line = tile / plan.tiles_across;
    return {line / plan.tiles_down, line % plan.tiles_down * method_.tile,
            tile % plan.tiles_across * method_.tile};
  }

  void run_block(const KernelContext& context, const Plan& plan, const Block& block,
                 ThreadPool& pool) const {
    const Window& window = plan.window;
    const int64_t count = coefficient_count(method_);
    pool.run_ranges(block.tiles.size(), count * window.in_channels, [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        spread_tile(context.input(kConvImage), plan, block, i);
      }
    });
    pool.run(count, [&](int64_t coefficient, int) {
      multiply(kernels_, {.rows = {block.inputs.data + coefficient * block.inputs.stride,
                                   block.tiles.size(), block.inputs.tile_stride},
                          .depth = window.in_channels,
                          .weights = weights_ + coefficient * matrix_size_,
                          .columns = block.products.tile_stride,
                          .output = {block.products.data + coefficient * block.products.stride,
                                     block.products.tile_stride}});
    });
    const FusedOutput output = output_of(context);
    pool.run_ranges(block.tiles.size(), count * window.out_channels, [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        gather_tile(output, plan, block, i);
      }
    });
  }

  void spread_tile(const Operand& image, const Plan& plan, const Block& block,
                   int64_t index) const {
    const WindowAxis& x = plan.window.x();
    const WindowAxis& y = plan.window.y();
    const Corner corner = corner_of(plan, block.tiles.begin + index);
    const int64_t side = method_.tile + 2;
    const int64_t stride = image.row_stride();
    std::array<const float*, kMaxCoefficients> pixels;
    for (int64_t i = 0; i < side; ++i) {
      const int64_t row = corner.y - y.pad_begin + i;
      const int64_t width = row >= 0 && row < y.input ? x.input : 0;
      const int64_t line = (corner.image * y.input + row) * x.input;
      for (int64_t j = 0; j < side; ++j) {
        const int64_t column = corner.x - x.pad_begin + j;
        pixels[i * side + j] = column >= 0 && column < width
                                   ? image.as<float>() + (line + column) * stride
                                   : plan.zeros.data();
      }
    }
    method_.transform_input({pixels.data(), plan.window.in_channels,
                             block.inputs.data + index * block.inputs.tile_stride,
                             block.inputs.stride});
  }

  void gather_tile(const FusedOutput& output, const Plan& plan, const Block& block,
                   int64_t index) const {
    const int64_t width = plan.window.x().output;
    const int64_t height = plan.window.y().output;
    const Corner corner = corner_of(plan, block.tiles.begin + index);
    const int64_t pixel = (corner.image * height + corner.y) * width + corner.x;
    const WinogradOutput tile{
        .coefficients = block.products.data + index * block.products.tile_stride,
        .coefficient_stride = block.products.stride,
        .channels = plan.window.out_channels,
        .rows = std::min<int64_t>(method_.tile, height - corner.y),
        .columns = std::min<int64_t>(method_.tile, width - corner.x),
        .image_width = width,
        .output = output.at(pixel),
        .output_stride = output.stride,
        .epilogue = output.epilogue(pixel)};
    method_.transform_output(tile);
    for (int64_t row = 0; row < tile.rows; ++row) {
      output.finish(kernels_, {pixel + row * width, pixel + row * width + tile.columns},
                    {0, tile.channels});
    }
  }

  const WinogradKernels& method_;
  int64_t matrix_size_;
  const float* weights_;
};

/// Roughly the cycles that a layer takes with tiles of side `tile`, of which 1 means directly.
double estimate_cycles(const KernelRequest& request, const Filter& filter, int64_t tile) {
  constexpr double kTransformCycles = 4;  // For a vector of one coefficient.
  constexpr double kBytesPerCycle = 6;    // From memory.
  const Dims& shape = *request.graph.type(request.node.outputs[0]).shape;
  // Where sizes are free, guess as networks are built: the more channels, the fewer pixels.
  const int64_t guess = std::clamp<int64_t>(4096 / filter.outputs, 8, 64);
  auto tiles = static_cast<double>(shape[0].is_number() ? shape[0].number() : 1);
  for (const Dim side : {shape[1], shape[2]}) {
    tiles *= static_cast<double>(ceil_div(side.is_number() ? side.number() : guess, tile));
  }
  const auto lanes = static_cast<double>(request.kernels.lanes);
  const auto products = static_cast<double>(tile == 1 ? 9 : (tile + 2) * (tile + 2));
  const double weights =
      products * static_cast<double>(packed_size(request.kernels, filter.inputs, filter.outputs));
  const double arithmetic = tiles * weights / (2 * lanes);
  const double fetching = weights * sizeof(float) / kBytesPerCycle;
  const auto vectors = static_cast<double>(ceil_div(filter.inputs, request.kernels.lanes) +
                                           ceil_div(filter.outputs, request.kernels.lanes));
  const double transforms = tile == 1 ? 0 : tiles * products * vectors * kTransformCycles;
  return std::max(arithmetic, fetching) + std::min(arithmetic, fetching) / 4 + transforms;
}

}  // namespace

std::unique_ptr<Kernel> make_winograd_conv(const KernelRequest& request) {
  const Filter filter(request);
  const auto all_ones = [&](std::string_view name) {
    const std::span<const int64_t> values = request.node.attributes.integers(name);
    return std::count(values.begin(), values.end(), 1) == std::ssize(values);
  };
  if (filter.groups != 1 || filter.shape != Sizes{filter.outputs, filter.inputs, 3, 3} ||
      !all_ones("strides") || !all_ones("dilations")) {
    return nullptr;
  }
  const WinogradKernels* best = nullptr;
  double least = estimate_cycles(request, filter, 1);
  for (const WinogradKernels& method : request.kernels.winograd) {
    if (const double cycles = estimate_cycles(request, filter, method.tile); cycles < least) {
      least = cycles;
      best = &method;
    }
  }
  return best != nullptr ? std::make_unique<WinogradConv>(request, filter, *best) : nullptr;
}

}  // namespace tiercel
