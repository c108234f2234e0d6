// A task widens a block of rows once, and takes it through panels of weights. The sums stay in the
// cache until they are quantised, so no large int32 tensor is made.
#include "ops/quantized/integer_product.h"

#include "ops/op_def.h"

namespace tiercel {
namespace {

constexpr int64_t kPortablePanelWidth = 16;
constexpr int64_t kMinBlockRows = 4 * kIntegerTileRows;
constexpr int64_t kMaxBlockRows = 16 * kIntegerTileRows;
// The elements of a block of rows that leave room for a panel in the level 1 cache.
constexpr int64_t kBlockElements = 8192;

void multiply_tile(const IntegerTile& tile) {
  for (int64_t row = 0; row < tile.rows; ++row) {
    std::array<uint32_t, kPortablePanelWidth> sums{};
    for (int64_t pair = 0; pair < tile.pairs; ++pair) {
      const int16_t* input = tile.input + row * tile.input_stride + 2 * pair;
      const int16_t* weights = tile.panel + 2 * pair * kPortablePanelWidth;
      for (int64_t i = 0; i < kPortablePanelWidth; ++i) {
        sums[i] += static_cast<uint32_t>(input[0] * weights[2 * i] + input[1] * weights[2 * i + 1]);
      }
    }
    std::copy(sums.begin(), sums.end(), tile.sums + row * kIntegerColumns);
  }
}

int64_t padded_depth(const IntegerMatrices& matrices) {
  return round_up(matrices.segments * matrices.depth, 2);
}

/// Packs some columns of one matrix: a panel, or for a depthwise filter their part of each row.
void pack_columns(const IntegerMatrices& matrices, const IntegerBlock& block,
                  const int16_t* zero_points, int64_t width, int16_t* target) {
  const uint8_t flip = sign_flip(matrices.operand.dtype);
  const uint8_t* first = matrices.operand.as<uint8_t>() +
                         block.product * matrices.segments * matrices.depth * matrices.columns +
                         block.columns.begin * matrices.column_stride;
  const int64_t columns = block.columns.size();
  const int64_t source_step = matrices.column_stride;
  const int64_t target_step = matrices.depthwise ? 1 : 2;
  for (int64_t segment = 0; segment < matrices.segments; ++segment) {
    for (int64_t k = 0; k < matrices.depth; ++k) {
      const int64_t row = segment * matrices.depth + k;
      const uint8_t* source = first + segment + k * matrices.depth_stride;
      int16_t* line =
          target + (matrices.depthwise ? row * matrices.columns : row / 2 * 2 * width + row % 2);
      for (int64_t i = 0; i < columns; ++i) {
        line[i * target_step] =
            static_cast<int16_t>((source[i * source_step] ^ flip) - flip - zero_points[i]);
      }
    }
  }
}

/// The same for a panel of a matrix whose rows are dense, in a loop that vectorises.
void pack_dense_rows(const IntegerMatrices& matrices, const IntegerBlock& block,
                     const int16_t* zero_points, int64_t width, int16_t* target) {
  const uint8_t flip = sign_flip(matrices.operand.dtype);
  const int64_t stride = matrices.depth_stride;
  const int64_t columns = block.columns.size();
  const uint8_t* first = matrices.operand.as<uint8_t>() +
                         block.product * matrices.depth * matrices.columns + block.columns.begin;
  for (int64_t row = 0; row < matrices.depth; row += 2) {
    const bool is_pair = row + 1 < matrices.depth;
    const uint8_t* upper = first + row * stride;
    const uint8_t* lower = is_pair ? upper + stride : upper;
    const int16_t mask = is_pair ? -1 : 0;
    int16_t* line = target + row * width;
    for (int64_t i = 0; i < columns; ++i) {
      const int offset = flip + zero_points[i];
      line[2 * i] = static_cast<int16_t>((upper[i] ^ flip) - offset);
      line[2 * i + 1] = static_cast<int16_t>(((lower[i] ^ flip) - offset) & mask);
    }
  }
}

/// Computes blocks of the products of one run.
class BlockMultiplier {
 public:
  BlockMultiplier(const KernelContext& context, const IntegerMethod& method,
                  const IntegerProducts& products)
      : context_(context), method_(method), products_(products) {}

  /// `input` holds the block's rows, and `sums` has room for its sums.
  void run(const IntegerBlock& block, const IntegerTile& input) const {
    const IntegerMatrices& weights = products_.weights;
    const IntegerProducts::Placement place = products_.place(block.product);
    const int16_t* packed = method_.packed + place.matrix * weights.packed_size(method_.loops);
    if (weights.depthwise) {
      method_.loops.multiply_depthwise({input.input, input.rows, weights.segments,
                                        block.columns.size(), packed + block.columns.begin,
                                        weights.columns, input.sums});
    } else {
      multiply(block, input, packed);
    }
    const int64_t offset =
        place.output_offset + block.rows.begin * products_.output_stride + block.columns.begin;
    if (context_.has(method_.inputs.output_scale)) {
      requantize(block, place, input.sums, static_cast<uint8_t*>(products_.output) + offset);
      return;
    }
    for (int64_t row = 0; row < input.rows; ++row) {
      std::copy_n(input.sums + row * kIntegerColumns, block.columns.size(),
                  static_cast<int32_t*>(products_.output) + offset + row * products_.output_stride);
    }
  }

 private:
  void multiply(const IntegerBlock& block, const IntegerTile& input, const int16_t* packed) const {
    const int64_t width = method_.loops.panel_width;
    for (int64_t column = 0; column < block.columns.size(); column += width) {
      IntegerTile tile = input;
      tile.panel = packed + (block.columns.begin + column) * 2 * input.pairs;
      for (int64_t row = 0; row < input.rows; row += kIntegerTileRows) {
        tile.input = input.input + row * input.input_stride;
        tile.rows = std::min(kIntegerTileRows, input.rows - row);
        tile.sums = input.sums + row * kIntegerColumns + column;
        method_.loops.multiply(tile);
      }
    }
  }

  template <class T>
  T parameter(size_t input, int64_t line = 0) const {
    T value{};
    read_lines(&context_.input(input), {line, line + 1}, &value);
    return value;
  }

  void requantize(const IntegerBlock& block, const IntegerProducts::Placement& place,
                  const int32_t* sums, uint8_t* output) const {
    const QuantizedInputs& inputs = method_.inputs;
    const int64_t first = place.matrix * products_.weights.columns + block.columns.begin;
    const Range columns{first, first + block.columns.size()};
    std::array<int32_t, kIntegerColumns> bias;
    std::array<float, kIntegerColumns> scales;
    std::array<float, kIntegerColumns> multipliers;
    read_lines(optional_input(context_, inputs.bias), columns, bias.data());
    read_lines(&context_.input(inputs.weight_scale), columns, scales.data());
    const auto output_scale = parameter<float>(inputs.output_scale);
    const uint8_t flip = sign_flip(context_.output().dtype);
    const int32_t offset = parameter<int32_t>(inputs.output_zero) + flip;
    const int64_t rows = context_.input(inputs.input_scale).size() == 1 ? block.rows.size() : 1;
    for (int64_t row = 0; row < block.rows.size(); row += rows) {
      const auto input_scale =
          parameter<float>(inputs.input_scale, place.first_row + block.rows.begin + row);
      for (int64_t i = 0; i < columns.size(); ++i) {
        multipliers[i] = input_scale * scales[i] / output_scale;
      }
      method_.loops.requantize({sums + row * kIntegerColumns, rows, columns.size(), bias.data(),
                                multipliers.data(), offset, flip,
                                output + row * products_.output_stride, products_.output_stride});
    }
  }

  const KernelContext& context_;
  const IntegerMethod& method_;
  const IntegerProducts& products_;
};

const int16_t* pack_for_this_run(KernelContext& context, const IntegerMethod& method,
                                 const IntegerMatrices& weights) {
  auto* packed =
      context.scratch<int16_t>(checked_multiply(weights.count, weights.packed_size(method.loops)));
  weights.pack(method.loops, context.pool, optional_input(context, method.inputs.weight_zero),
               packed);
  return packed;
}

}  // namespace

const IntegerLoops& portable_integer_loops() {
  static constexpr IntegerLoops kLoops{
      kPortablePanelWidth, [](const ByteRows& bytes) { widen_rows(bytes); }, multiply_tile,
      [](const DepthwiseTile& tile) { multiply_depthwise_tile(tile); },
      [](const Requantization& job) { requantize_rows(job); }};
  return kLoops;
}

int64_t IntegerMatrices::packed_size(const IntegerLoops& loops) const {
  return depthwise ? segments * columns
                   : checked_multiply(padded_depth(*this), round_up(columns, loops.panel_width));
}

void IntegerMatrices::pack(const IntegerLoops& loops, ThreadPool& pool, const Operand* zero_points,
                           int16_t* packed) const {
  const int64_t width = loops.panel_width;
  const int64_t panels = ceil_div(columns, width);
  const int64_t rows = padded_depth(*this);
  pool.run_ranges(rows > 0 ? count * panels : 0, rows * width, [&](Range range, int) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t matrix = task / panels;
      const Range part{task % panels * width, std::min((task % panels + 1) * width, columns)};
      int16_t* target = packed + matrix * packed_size(loops) + part.begin * (depthwise ? 1 : rows);
      if (!depthwise && (part.size() < width || segments * depth < rows)) {
        std::fill_n(target, rows * width, int16_t{0});
      }
      std::array<int16_t, kIntegerColumns> zeros;
      read_lines(zero_points, {matrix * columns + part.begin, matrix * columns + part.end},
                 zeros.data());
      const bool is_dense = !depthwise && segments == 1 && column_stride == 1;
      (is_dense ? pack_dense_rows : pack_columns)(*this, {matrix, {}, part}, zeros.data(), width,
                                                  target);
    }
  });
}

void multiply_integers(KernelContext& context, const IntegerMethod& method,
                       const IntegerProducts& products) {
  const IntegerMatrices& weights = products.weights;
  const IntegerMethod ready{
      method.inputs, method.loops,
      method.packed != nullptr ? method.packed : pack_for_this_run(context, method, weights)};
  const BlockMultiplier multiplier(context, ready, products);
  const int64_t depth = padded_depth(weights);
  const int64_t widest = std::min(weights.columns, kIntegerColumns);
  const int64_t row_size = std::max<int64_t>(weights.depthwise ? depth * widest : depth, 1);
  const int64_t fitting = kBlockElements / row_size / kIntegerTileRows * kIntegerTileRows;
  const int64_t height = std::min(products.rows, std::clamp(fitting, kMinBlockRows, kMaxBlockRows));
  const int64_t row_blocks = ceil_div(products.rows, height);
  const int64_t column_blocks = ceil_div(weights.columns, kIntegerColumns);
  const int64_t threads = context.pool.size();
  auto* all_rows = context.scratch<int16_t>(checked_multiply(row_size, height * threads));
  auto* all_sums = context.scratch<int32_t>(kIntegerColumns * height * threads);
  const int64_t tasks = products.count * row_blocks * column_blocks;
  context.pool.run_ranges(tasks, height * widest * (depth / 16 + 1), [&](Range range, int thread) {
    int16_t* rows = all_rows + thread * height * row_size;
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t row = task / column_blocks % row_blocks * height;
      const int64_t column = task % column_blocks * kIntegerColumns;
      const IntegerBlock block{task / column_blocks / row_blocks,
                               {row, std::min(row + height, products.rows)},
                               {column, std::min(column + kIntegerColumns, weights.columns)}};
      const int64_t stride = weights.depthwise ? weights.segments * block.columns.size() : depth;
      if (depth > 0 && (weights.depthwise || column == 0 || task == range.begin)) {
        products.read_rows(block, rows, stride);
      }
      multiplier.run(block, {rows, stride, block.rows.size(), depth / 2, nullptr,
                             all_sums + thread * height * kIntegerColumns});
    }
  });
}

void infer_quantized_types(ShapeContext& context, const QuantizedInputs& inputs,
                           bool allows_float8) {
  for (const size_t input : {size_t{0}, inputs.weights, inputs.output_zero}) {
    if (context.has(input)) {
      const DType dtype = context.dtype(input);
      const bool is_float8 = dtype >= DType::kFloat8E4M3FN && dtype <= DType::kFloat8E5M2FNUZ;
      require(dtype == DType::kInt8 || dtype == DType::kUint8 || (allows_float8 && is_float8),
              "expected input {} to hold int8 or uint8{}, found {}", input,
              allows_float8 ? " or float8" : "", dtype);
    }
  }
  for (const auto& [zero, owner] :
       {std::pair{inputs.input_zero, size_t{0}}, std::pair{inputs.weight_zero, inputs.weights}}) {
    if (context.has(zero)) {
      context.require_dtype(zero, context.dtype(owner));
    }
  }
  for (const size_t scale : {inputs.input_scale, inputs.weight_scale, inputs.output_scale}) {
    if (context.has(scale)) {
      context.require_float(scale);
    }
  }
  context.require_one_element(inputs.output_scale);
  context.require_one_element(inputs.output_zero);
  context.output().dtype =
      context.has(inputs.output_zero) ? context.dtype(inputs.output_zero) : DType::kInt32;
}

Dims shape_by_rule_of(std::string_view op, const Attributes& attributes, const Dims& input,
                      const Dims& weights) {
  const std::array types{Type::tensor(DType::kFloat32, input),
                         Type::tensor(DType::kFloat32, weights)};
  const std::array inputs{ShapeInput{&types[0]}, ShapeInput{&types[1]}};
  std::array<Type, 1> outputs;
  ShapeContext context(attributes, inputs, outputs, nullptr);
  infer_outputs(*find_op(op), context);
  return *outputs[0].shape;
}

}  // namespace tiercel
