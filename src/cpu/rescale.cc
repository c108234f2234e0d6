// Softmax along any axis, and layer and RMS norms with one row of parameters.
#include <algorithm>

#include "cpu/kernels.h"
#include "ops/norms.h"
#include "ops/shape_context.h"

namespace tiercel {
namespace {

// Below this length the sums across a vector's lanes cost more than turning rows into columns.
constexpr int64_t kShortRow = 16;
// Columns that a task takes at a time: a few whole cache lines.
constexpr int64_t kColumns = 4 * kFloatsPerLine;
// A sum of this many floats is still in the level 1 cache when it is normalized.
constexpr int64_t kNormFloats = 3072;

AroundAxis around_own_axis(const KernelContext& context) {
  const Sizes& shape = context.output().shape;
  return around_axis(shape, normalize_axis(context.attributes.integer("axis", -1), shape.size()));
}

class SoftmaxKernel final : public Kernel {
 public:
  explicit SoftmaxKernel(const Microkernels& kernels) : kernels_(kernels) {}

  std::string_view name() const override { return "softmax"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 1}; }

  void run(KernelContext& context) const override {
    const AroundAxis shape = around_own_axis(context);
    if (shape.inner > 1) {
      run_down_columns(context, shape);
      return;
    }
    context.pool.run_ranges(shape.outer, 4 * shape.length, [&](Range rows, int) {
      const float* input = context.input(0).as<float>() + rows.begin * shape.length;
      float* output = context.output().as<float>() + rows.begin * shape.length;
      if (shape.length < kShortRow) {
        run_short_rows({input, shape.length, output, shape.length, rows.size(), shape.length});
      } else {
        kernels_.softmax(input, output, rows.size(), shape.length);
      }
    });
  }

 private:
  void run_down_columns(KernelContext& context, const AroundAxis& shape) const {
    const int64_t parts = ceil_div(shape.inner, kColumns);
    const int64_t cost = 4 * shape.length * std::min(kColumns, shape.inner);
    context.pool.run_ranges(shape.outer * parts, cost, [&](Range tasks, int) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t column = task % parts * kColumns;
        const int64_t first = task / parts * shape.length * shape.inner + column;
        kernels_.softmax_columns({context.input(0).as<float>() + first, shape.inner,
                                  context.output().as<float>() + first, shape.inner, shape.length,
                                  std::min(kColumns, shape.inner - column)});
      }
    });
  }

  void run_short_rows(const UnaryBlock& block) const {
    std::array<float, kShortRow * kColumns> turned;
    const int64_t length = block.columns;
    for (int64_t first = 0; first < block.rows; first += kColumns) {
      const int64_t count = std::min(kColumns, block.rows - first);
      for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
        for (int64_t row = 0; row < count; ++row) {
          turned[i * kColumns + row] = block.input[(first + row) * length + i];
        }
      }
      kernels_.softmax_columns({turned.data(), kColumns, turned.data(), kColumns, length, count});
      for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
        for (int64_t row = 0; row < count; ++row) {
          block.output[(first + row) * length + i] = turned[i * kColumns + row];
        }
      }
    }
  }

  const Microkernels& kernels_;
};

class LayerNormKernel final : public Kernel {
 public:
  explicit LayerNormKernel(const KernelRequest& request)
      : kernels_(request.kernels),
        epsilon_(request.node.attributes.real("epsilon", 1e-5F)),
        subtracts_mean_(request.node.op == "LayerNormalization") {}

  std::string_view name() const override { return "layer_norm"; }
  KernelTraits traits() const override { return {.overwritable_inputs = 1U << kNormInput}; }

  void run(KernelContext& context) const override {
    const int64_t length = context.input(kNormScale).size();
    const int64_t at_once = std::max<int64_t>(kNormFloats / length, 1);
    context.pool.run_ranges(context.output().size() / length, 2 * length, [&](Range rows, int) {
      for (int64_t row = rows.begin; row < rows.end; row += at_once) {
        run_rows(context, {row, std::min(row + at_once, rows.end)}, length);
      }
    });
  }

 private:
  void run_rows(const KernelContext& context, Range rows, int64_t length) const {
    const float* input = context.input(kNormInput).as<float>() + rows.begin * length;
    float* output = context.output().as<float>() + rows.begin * length;
    if (context.has(kNormAddend)) {
      const float* addend = context.input(kNormAddend).as<float>() + rows.begin * length;
      kernels_.binary(BinaryKind::kAdd,
                      {{input, 0, false}, {addend, 0, false}, output, 0, 1, rows.size() * length});
      input = output;
    }
    kernels_.layer_norm({.input = input,
                         .output = output,
                         .rows = rows.size(),
                         .length = length,
                         .scale = context.read<float>(kNormScale),
                         .bias = context.read<float>(kNormBias),
                         .epsilon = epsilon_,
                         .subtracts_mean = subtracts_mean_});
  }

  const Microkernels& kernels_;
  float epsilon_;
  bool subtracts_mean_;
};

/// Whether a parameter is float32, and has one element for each of the row's, in the same order.
bool fills_row(const Type& parameter, const Dims& row) {
  return parameter.dtype == DType::kFloat32 && parameter.shape && all_numbers(*parameter.shape) &&
         parameter.shape->size() >= row.size() && product(*parameter.shape) == product(row) &&
         std::equal(row.begin(), row.end(), parameter.shape->end() - row.size());
}

}  // namespace

std::unique_ptr<Kernel> make_softmax(const KernelRequest& request) {
  return request.node.op == "Softmax" ? std::make_unique<SoftmaxKernel>(request.kernels) : nullptr;
}

std::unique_ptr<Kernel> make_layer_norm(const KernelRequest& request) {
  const Node& node = request.node;
  if ((node.op != "LayerNormalization" && node.op != "RMSNormalization") ||
      node.outputs.size() != 1) {
    return nullptr;
  }
  const Type& input = request.graph.type(node.inputs[kNormInput]);
  const ValueId addend = node.input(kNormAddend);
  if (input.dtype != DType::kFloat32 || !input.shape ||
      (addend != kAbsent && !request.graph.type(addend).is_same_tensor_type(input))) {
    return nullptr;
  }
  const size_t rank = input.shape->size();
  const Dims row = Dims::from(
      input.shape->slice(normalize_axis(node.attributes.integer("axis", -1), rank), rank));
  const auto fits = [&](ValueId id) {
    return id == kAbsent || fills_row(request.graph.type(id), row);
  };
  return all_numbers(row) && fits(node.inputs[kNormScale]) && fits(node.input(kNormBias))
             ? std::make_unique<LayerNormKernel>(request)
             : nullptr;
}

}  // namespace tiercel
