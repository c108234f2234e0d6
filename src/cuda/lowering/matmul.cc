// MatMul, as few calls to cuBLASLt as its broadcasting allows.
#include "ops/matmul.h"

#include <cstring>

#include "cuda/cublas/product.h"
#include "cuda/kernels/epilogue.h"
#include "cuda/lowering.h"
#include "ops/activation.h"

namespace tiercel::cuda {
namespace {

/// With fewer weights, fast rows do not repay the kernel that takes the padding off again.
constexpr int64_t kLeastPaddedWeights = int64_t{1} << 20;

/// Counted in matrices.
struct BatchAxis {
  int64_t size = 1;
  int64_t left = 0;
  int64_t right = 0;
  int64_t result = 0;
};

/// Innermost first, without those of size 1, and merged where both inputs run on.
SmallVector<BatchAxis> merged_batch_axes(const MatMulShape& shape) {
  SmallVector<BatchAxis> axes;
  int64_t results = 1;
  for (size_t i = shape.batch.size(); i-- > 0; results *= shape.batch[i]) {
    const BatchAxis next{shape.batch[i], shape.batch_strides[0][i], shape.batch_strides[1][i],
                         results};
    if (!axes.empty() && next.left == axes.back().left * axes.back().size &&
        next.right == axes.back().right * axes.back().size) {
      axes.back().size *= next.size;
    } else if (next.size > 1) {
      axes.push_back(next);
    }
  }
  return axes;
}

/// Where a call's matrices start, in elements.
struct Call {
  int64_t left = 0;
  int64_t right = 0;
  int64_t result = 0;
};

struct Plan {
  ProductShape shape;
  std::vector<Call> calls;
  std::shared_ptr<Product> product;
};

/// Repeats the calls along `axis`, of which each takes `per_call` positions. The last may do some
/// products again, so that all have one shape.
void repeat_calls(std::vector<Call>& calls, const BatchAxis& axis, int64_t per_call) {
  const size_t count = calls.size();
  for (int64_t next = per_call; next < axis.size; next += per_call) {
    const int64_t at = std::min(next, axis.size - per_call);
    for (size_t i = 0; i < count; ++i) {
      const Call call = calls[i];
      calls.push_back({call.left + at * axis.left, call.right + at * axis.right,
                       call.result + at * axis.result});
    }
  }
}

/// The longest batch axis is the library's, and each position on the others is a call.
void plan_calls(const MatMulShape& whole, DType dtype, Plan& plan) {
  SmallVector<BatchAxis> axes = merged_batch_axes(whole);
  ProductShape& shape = plan.shape;
  shape = {dtype, whole.rows, whole.depth, whole.columns, whole.transpose_b};
  // Neighbouring products with one right matrix are one product with more rows.
  if (!axes.empty() && axes[0].right == 0) {
    shape.rows *= std::exchange(axes[0].size, 1);
  }
  const BatchAxis* longest =
      std::max_element(axes.begin(), axes.end(),
                       [](const BatchAxis& a, const BatchAxis& b) { return a.size < b.size; });
  plan.calls.assign(1, {});
  for (BatchAxis& axis : axes) {
    axis.left *= whole.rows * whole.depth;
    axis.right *= whole.depth * whole.columns;
    axis.result *= whole.rows * whole.columns;
    const int64_t per_call =
        &axis == longest ? ceil_div(axis.size, ceil_div(axis.size, kMaxProducts)) : 1;
    if (per_call > 1) {
      shape.count = per_call;
      shape.left_stride = axis.left;
      shape.right_stride = axis.right;
      shape.result_stride = axis.result;
    }
    repeat_calls(plan.calls, axis, per_call);
  }
}

class MatMulKernel final : public CudaKernel {
 public:
  explicit MatMulKernel(const KernelRequest& request)
      : dtype_(request.graph.type(request.node.inputs[0]).dtype),
        allow_tf32_(request.options.allow_tf32),
        activation_(fused_activation(request.node.attributes)) {
    pad_weights(request);
    if (request.node.input(kMatMulBias) != kAbsent) {
      store_bias(request);
    }
  }

  std::string_view name() const override { return "cublas_matmul"; }
  KernelTraits traits() const override {
    return {.packed_inputs = padded_weights_ != nullptr ? 1U << 1 : 0};
  }

 private:
  void pad_weights(const KernelRequest& request) {
    const Tensor* weights = request.graph.constant(request.node.inputs[1]);
    if (dtype_ != DType::kFloat16 || weights == nullptr || weights->shape().size() != 2) {
      return;
    }
    const bool transposed = request.node.attributes.flag(kTransposeB);
    const int64_t depth = weights->shape()[transposed ? 1 : 0];
    const int64_t columns = weights->shape()[transposed ? 0 : 1];
    if (columns % kFastRowUnit == 0 || depth % kFastRowUnit != 0 || columns < 8 * kFastRowUnit ||
        depth * columns < kLeastPaddedWeights) {
      return;
    }
    padding_ = round_up(columns, kFastRowUnit) - columns;
    const int64_t bytes = byte_count(dtype_, std::array{depth, columns + padding_});
    const auto fill = [&](std::byte* padded) {
      std::memset(padded, 0, bytes);
      const auto* source = static_cast<const std::byte*>(TensorAccess::elements(*weights));
      const int64_t lines = transposed ? 1 : depth;
      const int64_t line_bytes = byte_count(dtype_, weights->shape()) / lines;
      for (int64_t line = 0; line < lines; ++line) {
        std::memcpy(padded + line * (bytes / lines), source + line * line_bytes, line_bytes);
      }
    };
    padded_weights_ = request.weights.get(
        {&request.graph, {request.node.inputs[1]}, transposed ? "padded rows" : "padded columns"},
        bytes, fill, request.memory);
  }

  /// cuBLASLt takes a bias of the result's type only, so it gets none that would be rounded.
  void store_bias(const KernelRequest& request) {
    const ValueId id = request.node.inputs[kMatMulBias];
    std::vector<float> values = to_vector<float>(*request.graph.constant(id));
    values.resize(values.size() + padding_);
    const Tensor bias = make_tensor(values, {std::ssize(values)}, dtype_);
    if (!values.empty() && to_vector<float>(bias) == values) {
      const int64_t bytes = byte_count(dtype_, bias.shape());
      bias_ = request.weights.get(
          {&request.graph, {id}, fmt::format("{} bias of {}", dtype_, values.size())}, bytes,
          [&](std::byte* target) { std::memcpy(target, bias.data(), bytes); }, request.memory);
    }
  }

  /// The output itself, unless the weights are padded.
  std::byte* take_sums(const KernelContext& context, CudaStream& stream, const Plan& plan) const {
    return padding_ == 0 ? context.output().at(0)
                         : stream.scratch(plan.shape.rows * plan.shape.columns * sizeof(uint16_t));
  }

  ProductOperands operands_of(const KernelContext& context, const Call& call,
                              std::byte* sums) const {
    return {{context.input(0).at(call.left),
             padded_weights_ != nullptr ? padded_weights_ : context.input(1).at(call.right),
             sums + call.result * element_size(dtype_)},
            bias_,
            context.has(kMatMulAddend) ? context.input(kMatMulAddend).at(call.result) : nullptr};
  }

  void prepare(KernelContext& context, CudaStream& stream) const override {
    auto& plan = context.state<Plan>();
    plan_calls(MatMulShape(context), dtype_, plan);
    plan.shape.columns += padding_;
    Fusion fusion{.addend = context.has(kMatMulAddend) && padding_ == 0, .bias = bias_ != nullptr};
    fusion.relu =
        activation_ == kLibraryRelu && fusion.bias && fusion.addend == context.has(kMatMulAddend);
    plan.product = Product::find(stream, {plan.shape, fusion, allow_tf32_},
                                 operands_of(context, {}, take_sums(context, stream, plan)));
  }

  void queue(KernelContext& context, CudaStream& stream) const override {
    const auto& plan = context.state<Plan>();
    std::byte* sums = nullptr;
    for (bool is_queued = false; !is_queued;) {
      stream.release_scratch();
      sums = take_sums(context, stream, plan);
      std::byte* workspace = stream.scratch(plan.product->workspace_bytes());
      is_queued = std::all_of(plan.calls.begin(), plan.calls.end(), [&](const Call& call) {
        return plan.product->try_queue(stream.queue(), operands_of(context, call, sums), workspace);
      });
    }
    const int64_t columns = plan.shape.columns - padding_;
    if (padding_ > 0) {
      launch_trim(stream.queue(),
                  {plan.shape.rows, columns, plan.shape.columns, sums, context.output().data});
    }
    finish(context, stream, plan.product->fusion(), columns);
  }

  /// Does what the library has not `done`.
  void finish(const KernelContext& context, CudaStream& stream, const Fusion& done,
              int64_t columns) const {
    const auto left_over = [&](size_t input, bool is_done) {
      return context.has(input) && !is_done ? context.input(input).data : nullptr;
    };
    const Operand& output = context.output();
    const Epilogue rest{.dtype = dtype_,
                        .rows = output.size() / columns,
                        .columns = columns,
                        .sums = output.data,
                        .scale = nullptr,
                        .bias = static_cast<const float*>(left_over(kMatMulBias, done.bias)),
                        .addend = left_over(kMatMulAddend, done.addend),
                        .activation = done.relu ? Activation{} : activation_,
                        .output = output.data};
    if (!rest.leaves_sums_unchanged()) {
      launch_epilogue(stream.queue(), rest);
    }
  }

  DType dtype_;
  bool allow_tf32_;
  Activation activation_;
  /// The columns of zeros that `padded_weights_` and `bias_` have at their ends.
  int64_t padding_ = 0;
  const std::byte* padded_weights_ = nullptr;
  const std::byte* bias_ = nullptr;
};

bool supports(const Graph& graph, const Node& node) {
  return node.op == "MatMul" && is_gpu_float(graph.type(node.inputs[0]).dtype);
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  return std::make_unique<MatMulKernel>(request);
}

}  // namespace

Lowering matmul_lowering() { return {supports, make}; }

}  // namespace tiercel::cuda
