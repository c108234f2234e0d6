// A task takes a block of rows through a few panels of weights. The sums stay in the cache until
// they are scaled, so no large int32 tensor is made.
#include "ops/quantized/integer_product.h"

#include <cstring>

#include "ops/quantized/row_block.h"

namespace tiercel {
namespace {

constexpr int64_t kMinBlockRows = 8 * kIntegerTileRows;
// The bytes of a block of rows, which stay in the level 2 cache even if they are widened.
constexpr int64_t kBlockBytes = int64_t{128} << 10;

using Sixteen = uint64_t __attribute__((vector_size(16)));

/// The last piece of a row overlaps the one before it.
template <class Piece>
void copy_in_pieces(ByteRows rows, ByteTarget target) {
  Piece flip;
  std::memset(&flip, target.flip, sizeof(flip));
  const auto copy = [&](int64_t at) {
    Piece piece;
    std::memcpy(&piece, rows.data + at, sizeof(piece));
    piece ^= flip;
    std::memcpy(target.data + at, &piece, sizeof(piece));
  };
  const int64_t last = rows.length - static_cast<int64_t>(sizeof(Piece));
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t at = 0; at < last; at += sizeof(Piece)) {
      copy(at);
    }
    copy(last);
    rows.data += rows.stride;
    target.data += target.stride;
  }
}

const std::byte* pack_for_this_run(KernelContext& context, const IntegerMethod& method,
                                   const IntegerMatrices& weights) {
  auto* packed = context.scratch<std::byte>(weights.packed_bytes(method.loops));
  weights.pack(method.loops, context.pool, optional_input(context, method.inputs.weight_zero),
               packed);
  return packed;
}

/// The rows of a block share their scale and their zero point.
int64_t block_height(const KernelContext& context, const IntegerMethod& method,
                     const IntegerProducts& products) {
  for (const size_t parameter : {method.inputs.input_zero, method.inputs.input_scale}) {
    if (context.has(parameter) && context.input(parameter).size() > 1) {
      return 1;
    }
  }
  const int64_t fitting = kBlockBytes / std::max<int64_t>(products.weights.rows(), 1);
  const int64_t blocks = ceil_div(products.rows, std::clamp(fitting, kMinBlockRows, kMaxBlockRows));
  return round_up(ceil_div(products.rows, blocks), kIntegerTileRows);
}

/// One run of an operator.
class Multiplication {
 public:
  Multiplication(KernelContext& context, const IntegerMethod& method,
                 const IntegerProducts& products)
      : context_(context),
        method_(method),
        products_(products),
        weights_(products.weights),
        packed_(method.packed != nullptr ? method.packed
                                         : pack_for_this_run(context, method, weights_)),
        output_(context, method, weights_.count * weights_.columns),
        height_(block_height(context, method, products)),
        row_blocks_(ceil_div(products.rows, height_)),
        column_blocks_(ceil_div(weights_.columns, kIntegerColumns)),
        workers_(context.scratch<Worker>(context.pool.size())) {
    const RowBlock::Shape shape{height_, weights_.rows(), panel_at(0, 0).has_zero_points};
    for (int thread = 0; thread < context.pool.size(); ++thread) {
      new (workers_ + thread)
          Worker{RowBlock(context, method.loops, shape),
                 context.scratch<int32_t>(height_ * kIntegerColumns),
                 context.scratch<SumSpan>(count_spans(height_, kIntegerColumns))};
    }
  }

  void run() const {
    const int64_t cost = std::min(height_, products_.rows) *
                         std::min(weights_.columns, kIntegerColumns) * (weights_.rows() / 32 + 1);
    const int64_t tasks = products_.count * row_blocks_ * column_blocks_;
    context_.pool.run_ranges(tasks, cost, [&](Range range, int thread) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        load_rows(workers_[thread], task / column_blocks_);
        multiply(workers_[thread], task % column_blocks_ * kIntegerColumns);
      }
    });
  }

 private:
  /// What a thread keeps from task to task.
  struct alignas(64) Worker {
    RowBlock block;
    int32_t* sums;
    SumSpan* spans;
    /// Which block it has, counted through all products.
    int64_t number = -1;
    Range rows = {};
    IntegerProducts::Placement place = {};
  };

  void load_rows(Worker& worker, int64_t number) const {
    if (std::exchange(worker.number, number) == number) {
      return;
    }
    const int64_t product = number / row_blocks_;
    const int64_t first = number % row_blocks_ * height_;
    worker.rows = {first, std::min(first + height_, products_.rows)};
    worker.place = products_.place(product);
    const int64_t line = worker.place.first_row + first;
    int32_t zero_point = 0;
    read_lines(optional_input(context_, method_.inputs.input_zero), {line, line + 1}, &zero_point);
    const uint8_t flip = sign_flip(context_.input(0).dtype);
    ByteRows rows{worker.place.input, products_.input_stride, worker.rows.size(), weights_.rows(),
                  zero_point + flip};
    rows.data += rows.data != nullptr ? first * rows.stride : 0;
    if (rows.data == nullptr || flip != 0 || !worker.block.can_read_in_place()) {
      const ByteTarget target{worker.block.buffer(), worker.block.buffer_stride(), flip};
      if (products_.has_padding || target.stride > rows.length) {
        std::fill_n(target.data, rows.count * target.stride, static_cast<uint8_t>(rows.zero_point));
      }
      if (rows.data != nullptr) {
        copy_byte_rows(rows, target);
      } else if (products_.gather && rows.length > 0) {
        (*products_.gather)(product, worker.rows, target);
      }
      rows.data = target.data;
      rows.stride = target.stride;
    }
    worker.block.take(rows);
  }

  const IntegerPanel& panel_at(int64_t matrix, int64_t column) const {
    const int64_t width = method_.loops.panel_width;
    const int64_t index = matrix * ceil_div(weights_.columns, width) + column / width;
    return *reinterpret_cast<const IntegerPanel*>(packed_ +
                                                  index * weights_.panel_bytes(method_.loops));
  }

  void multiply(Worker& worker, int64_t first) const {
    const IntegerProducts::Placement& place = worker.place;
    const int64_t count = std::min(kIntegerColumns, weights_.columns - first);
    for (int64_t column = 0; column < count; column += method_.loops.panel_width) {
      worker.block.multiply(panel_at(place.matrix, first + column), worker.sums + column);
    }
    const auto add_terms = [&](int64_t row, int64_t column, FloatSum& sum) {
      add_terms_of(worker, row, first + column, sum);
    };
    const int64_t line = place.matrix * weights_.columns + first;
    const int64_t offset =
        place.output_offset + worker.rows.begin * products_.output_stride + first;
    output_.write({.sums = worker.sums,
                   .stride = kIntegerColumns,
                   .rows = {place.first_row + worker.rows.begin, place.first_row + worker.rows.end},
                   .columns = {line, line + count},
                   .output = static_cast<std::byte*>(products_.output) +
                             offset * element_size(context_.output().dtype),
                   .output_stride = products_.output_stride,
                   .spans = worker.spans,
                   .add_terms = add_terms});
  }

  void add_terms_of(const Worker& worker, int64_t row, int64_t column, FloatSum& sum) const {
    const ByteRows& rows = worker.block.rows();
    const IntegerPanel& panel = panel_at(worker.place.matrix, column);
    const int64_t width = method_.loops.panel_width;
    column %= width;
    for (int64_t channel = 0; channel < weights_.depth; ++channel) {
      for (int64_t k = channel; k < rows.length; k += weights_.depth) {
        sum.add(rows.data[row * rows.stride + k] - rows.zero_point,
                panel.weights()[index_in_panel(k, column, width)] - panel.zero_points[column]);
      }
    }
  }

  const KernelContext& context_;
  const IntegerMethod& method_;
  const IntegerProducts& products_;
  const IntegerMatrices& weights_;
  const std::byte* packed_;
  IntegerOutput output_;
  int64_t height_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  Worker* workers_;
};

}  // namespace

void copy_byte_rows(const ByteRows& rows, const ByteTarget& target) {
  if (rows.length >= 16) {
    copy_in_pieces<Sixteen>(rows, target);
  } else if (rows.length >= 8) {
    copy_in_pieces<uint64_t>(rows, target);
  } else if (rows.length >= 4) {
    copy_in_pieces<uint32_t>(rows, target);
  } else if (rows.length > 0) {
    copy_in_pieces<uint8_t>(rows, target);
  }
}

void multiply_integers(KernelContext& context, const IntegerMethod& method,
                       const IntegerProducts& products) {
  Multiplication(context, method, products).run();
}

}  // namespace tiercel
