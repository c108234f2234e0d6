// Elementwise nodes and chains of them. The output is cut into blocks that stay in the level 1
// cache while every sweep goes over them, so memory is read and written once.
#include <algorithm>
#include <utility>

#include "base/processor.h"
#include "cpu/kernels.h"
#include "cpu/sweeps.h"
#include "ops/chain.h"

namespace tiercel {
namespace {

using Input = BinaryBlock::Input;

constexpr size_t kOutput = SweepList::kMaxArrays;
/// One number for each of the list's arrays, and then one for the output.
using PerArray = std::array<int64_t, kOutput + 1>;

// Rows of fewer vectors are gathered into dense buffers, over which the loops run on unbroken.
constexpr int64_t kShortRowVectors = 4;
// So many blocks fit the level 1 cache.
constexpr int64_t kBlocksInCache = 8;

struct Axis {
  int64_t size = 1;
  PerArray strides = {};
};

/// The output's axes, the innermost first, merged where every array runs on. There are at least
/// two, and along the first every stride is 0 or 1.
SmallVector<Axis> merge_axes(const KernelContext& context, const SweepList& list) {
  const Sizes& shape = context.output().shape;
  SmallVector<Axis> given(shape.size());
  const auto read_strides = [&](const Operand& operand, size_t array) {
    const Sizes strides = operand.broadcast_strides(shape.size());
    for (size_t index = 0; index < shape.size(); ++index) {
      given[index].strides[array] = strides[index];
    }
  };
  read_strides(context.output(), kOutput);
  for (size_t array = 0; array < list.arrays.size(); ++array) {
    read_strides(context.input(list.arrays[array]), array);
  }
  SmallVector<Axis> axes(1);
  for (size_t index = shape.size(); index-- > 0;) {
    const PerArray& strides = given[index].strides;
    Axis& inner = axes.back();
    const auto runs_on = [&](int64_t outer, int64_t own) { return outer == own * inner.size; };
    if (shape[index] == 1) {
      continue;
    }
    if (inner.size == 1 && std::ranges::max(strides) == 1) {
      inner = {shape[index], strides};
    } else if (std::ranges::equal(strides, inner.strides, runs_on)) {
      inner.size *= shape[index];
    } else {
      axes.push_back({shape[index], strides});
    }
  }
  axes.resize(std::max<size_t>(axes.size(), 2));
  return axes;
}

/// How the output is cut up.
struct Blocking {
  SmallVector<Axis> axes;
  int64_t columns;
  int64_t rows;
  /// From one of a thread's buffers to the next.
  int64_t buffer_size;
  int64_t blocks = 1;

  Blocking(SmallVector<Axis> merged, int64_t elements)
      : axes(std::move(merged)),
        columns(std::min(axes[0].size, elements)),
        rows(std::min(axes[1].size, elements / columns)),
        buffer_size(round_up(rows * columns, kFloatsPerLine) + kFloatsPerLine) {
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      blocks *= count(axis);
    }
  }

  int64_t extent(size_t axis) const { return axis == 0 ? columns : (axis == 1 ? rows : 1); }
  int64_t count(size_t axis) const { return ceil_div(axes[axis].size, extent(axis)); }
};

/// One thread's way through consecutive blocks.
class BlockRunner {
 public:
  BlockRunner(const Microkernels& kernels, const SweepList& list, const Blocking& blocking,
              float* buffers)
      : kernels_(kernels), list_(list), blocking_(blocking), buffers_(buffers) {}

  void run(const KernelContext& context, Range blocks) {
    const SmallVector<Axis>& axes = blocking_.axes;
    Sizes starts(axes.size());
    int64_t rest = blocks.begin;
    for (size_t axis = 0; rest > 0; ++axis) {
      starts[axis] = rest % blocking_.count(axis) * blocking_.extent(axis);
      rest /= blocking_.count(axis);
    }
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      run_block(context, starts);
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        starts[axis] += blocking_.extent(axis);
        if (starts[axis] < axes[axis].size) {
          break;
        }
        starts[axis] = 0;
      }
    }
  }

  /// Without `starts`, the first.
  void run_block(const KernelContext& context, std::span<const int64_t> starts = {}) {
    const SmallVector<Axis>& axes = blocking_.axes;
    const auto offset = [&](size_t array) {
      int64_t sum = 0;
      for (size_t axis = 0; axis < starts.size(); ++axis) {
        sum += starts[axis] * axes[axis].strides[array];
      }
      return sum;
    };
    columns_ = std::min(blocking_.columns, axes[0].size - (starts.empty() ? 0 : starts[0]));
    rows_ = std::min(blocking_.rows, axes[1].size - (starts.empty() ? 0 : starts[1]));
    for (size_t array = 0; array < list_.arrays.size(); ++array) {
      const float* data = context.input(list_.arrays[array]).as<float>() + offset(array);
      const bool is_broadcast = axes[0].strides[array] == 0 && axes[0].size > 1;
      take_array(array, {data, axes[1].strides[array], is_broadcast});
    }
    for (const Sweep& sweep : list_.sweeps) {
      if (&sweep != &list_.sweeps.back()) {
        run_sweep(sweep, buffer(sweep.buffer), columns_);
      } else {
        run_sweep(sweep, context.output().as<float>() + offset(kOutput), axes[1].strides[kOutput]);
      }
    }
  }

 private:
  float* buffer(size_t index) const { return buffers_ + index * blocking_.buffer_size; }

  /// Whether the block's rows can be read as one.
  bool runs_on(const Input& input) const {
    return rows_ == 1 || input.row_stride == (input.is_broadcast ? 0 : columns_);
  }

  /// What recurs from block to block, such as a constant for each channel, is gathered once.
  void take_array(size_t array, const Input& input) {
    if (runs_on(input) || columns_ >= kShortRowVectors * kernels_.lanes) {
      arrays_[array] = input;
      return;
    }
    float* dense = buffer(list_.buffers + array);
    if (std::exchange(gathered_[array], input.data) != input.data ||
        std::exchange(gathered_rows_[array], rows_) < rows_) {
      kernels_.gather_rows(input, rows_, columns_, dense);
      gathered_rows_[array] = rows_;
    }
    arrays_[array] = {dense, columns_, false};
  }

  Input read(const Source& source) const {
    switch (source.kind) {
      case Source::Kind::kNumber:
        return {&source.number, 0, true};
      case Source::Kind::kArray:
        return arrays_[source.index];
      default:
        return {buffer(list_.sweeps[source.index].buffer), columns_, false};
    }
  }

  void run_sweep(const Sweep& sweep, float* target, int64_t stride) const {
    const Input a = read(sweep.sources[0]);
    if (const auto* kind = std::get_if<BinaryKind>(&sweep.function)) {
      const Input b = read(sweep.sources[1]);
      const Input c = read(sweep.sources[2]);
      const bool is_one_row = stride == columns_ && runs_on(a) && runs_on(b) && runs_on(c);
      kernels_.binary(*kind, {a, b, target, stride, is_one_row ? 1 : rows_,
                              is_one_row ? rows_ * columns_ : columns_, c, sweep.clamp.alpha,
                              sweep.clamp.beta});
      return;
    }
    UnaryBlock block{a.data, a.row_stride, target, stride, rows_, columns_};
    if (a.is_broadcast) {
      kernels_.binary(BinaryKind::kMax, {a, a, target, stride, rows_, columns_});
      block = {target, stride, target, stride, rows_, columns_};
    }
    if (const auto* activation = std::get_if<Activation>(&sweep.function)) {
      kernels_.activate_rows(*activation, block);
    } else {
      kernels_.unary(std::get<UnaryKind>(sweep.function), block);
    }
  }

  const Microkernels& kernels_;
  const SweepList& list_;
  const Blocking& blocking_;
  float* buffers_;
  // Of the current block.
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::array<Input, SweepList::kMaxArrays> arrays_;
  // What each array's buffer holds.
  std::array<const float*, SweepList::kMaxArrays> gathered_ = {};
  PerArray gathered_rows_ = {};
};

std::string_view name_of(const Node& node) {
  if (node.op == kChainOp) {
    return "chain";
  }
  return node.inputs.size() == 2 ? "binary" : "activation";
}

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(const KernelRequest& request, SweepList list)
      : kernels_(request.kernels), list_(std::move(list)), name_(name_of(request.node)) {}

  std::string_view name() const override { return name_; }

  // Only the last sweep writes the output, and it has read all that lies there.
  KernelTraits traits() const override {
    return {.overwritable_inputs = ~0U, .pitched_inputs = ~0U, .pitched_output = true};
  }

  void plan(KernelContext& context) const override {
    const int64_t elements = cache_sizes().level1 / kBlocksInCache / int64_t{sizeof(float)};
    context.state<std::optional<Blocking>>().emplace(merge_axes(context, list_), elements);
  }

  void run(KernelContext& context) const override {
    const Blocking& blocking = *context.state<std::optional<Blocking>>();
    const int64_t room = (list_.buffers + std::ssize(list_.arrays)) * blocking.buffer_size;
    if (blocking.blocks == 1) {
      BlockRunner(kernels_, list_, blocking, context.scratch<float>(room)).run_block(context);
      return;
    }
    auto* buffers = context.scratch<float>(room * context.pool.size());
    const int64_t cost = blocking.rows * blocking.columns * std::ssize(list_.sweeps);
    context.pool.run_ranges(blocking.blocks, cost, [&](Range range, int thread) {
      BlockRunner(kernels_, list_, blocking, buffers + thread * room).run(context, range);
    });
  }

 private:
  const Microkernels& kernels_;
  SweepList list_;
  std::string_view name_;
};

}  // namespace

std::unique_ptr<Kernel> make_elementwise(const KernelRequest& request) {
  std::optional<SweepList> list = find_sweeps(request.graph, request.node);
  return list ? std::make_unique<ElementwiseKernel>(request, std::move(*list)) : nullptr;
}

}  // namespace tiercel
