// The pools, and LRN.
#include "cuda/kernels/pool.h"

#include "cuda/lowering.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace tiercel::cuda {
namespace {

std::optional<PoolKind> pool_kind(const Node& node) {
  if (node.op == "MaxPool" || node.op == "GlobalMaxPool") {
    return PoolKind::kMaximum;
  }
  if (node.op == "AveragePool" || node.op == "GlobalAveragePool") {
    return node.attributes.flag("count_include_pad") ? PoolKind::kMeanWithPads : PoolKind::kMean;
  }
  if (node.op == "LpPool" || node.op == "GlobalLpPool") {
    return PoolKind::kNorm;
  }
  return std::nullopt;
}

/// A global pool has one axis, however many its input has.
WindowAxes window_axes(const Attributes& attributes, const Sizes& input, const Sizes& output) {
  const std::span<const int64_t> kernel = attributes.integers("kernel_shape");
  if (kernel.empty()) {
    const int64_t pixels = element_count(input);
    return {WindowAxis{.input = pixels, .kernel = pixels}};
  }
  return resolve_axes(attributes, input, output, kernel);
}

class PoolKernel final : public CudaKernel {
 public:
  explicit PoolKernel(PoolKind kind) : kind_(kind) {}

  std::string_view name() const override { return "pool"; }

 private:
  void queue(KernelContext& context, CudaStream& stream) const override {
    const bool channels_last = context.attributes.flag(kChannelsLast);
    const auto input = ImageAxes<int64_t>::of(context.input(0).shape, channels_last);
    const auto output = ImageAxes<int64_t>::of(context.output().shape, channels_last);
    Pool pool{.kind = kind_,
              .order = kind_ == PoolKind::kNorm ? context.attributes.real("p", 2) : 1,
              .dtype = context.output().dtype,
              .input = context.input(0).data,
              .output = context.output().data,
              .outer = channels_last ? input.batch : input.batch * input.channels,
              .axes = {},
              .inner = channels_last ? input.channels : 1};
    const WindowAxes axes = window_axes(context.attributes, input.spatial, output.spatial);
    std::ranges::transform(axes, std::end(pool.axes) - axes.size(), [](const WindowAxis& axis) {
      return PoolAxis{axis.input,    axis.output,    axis.kernel, axis.stride,
                      axis.dilation, axis.pad_begin, axis.pad_end};
    });
    const int64_t bytes = pool_scratch_bytes(stream.queue(), pool);
    launch_pool(stream.queue(), pool, bytes > 0 ? stream.scratch(bytes) : nullptr);
  }

  PoolKind kind_;
};

void queue_local_response(KernelContext& context, CudaStream& stream) {
  const Attributes& attributes = context.attributes;
  const int64_t size = attributes.get<int64_t>("size");
  const AroundAxis shape = around_axis(context.input(0).shape, 1);
  launch_local_response(stream.queue(),
                        {.dtype = context.output().dtype,
                         .input = context.input(0).data,
                         .output = context.output().data,
                         .outer = shape.outer,
                         .channels = shape.length,
                         .inner = shape.inner,
                         .size = size,
                         .alpha = attributes.real("alpha", 1e-4F) / static_cast<float>(size),
                         .beta = attributes.real("beta", 0.75F),
                         .bias = attributes.real("bias", 1)});
}

bool supports(const Graph& graph, const Node& node) {
  const bool is_pool = pool_kind(node) && node.outputs.size() == 1 &&
                       node.attributes.integers("kernel_shape").size() <= kPoolAxes;
  return (is_pool || node.op == "LRN") && is_gpu_float(graph.type(node.inputs[0]).dtype);
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (const std::optional<PoolKind> kind = pool_kind(request.node)) {
    return std::make_unique<PoolKernel>(*kind);
  }
  return make_function_kernel("local response", queue_local_response);
}

/// Only if the input has just been turned from that layout: a pool costs no more than a Transpose.
bool prefers_channels_last(const Graph& graph, const Node& node) {
  const Node* transpose = graph.producer(node.inputs[0], "Transpose");
  const std::optional<Dims>& shape = graph.type(node.inputs[0]).shape;
  return pool_kind(node) && transpose != nullptr && shape &&
         permutation(transpose->attributes, shape->size()) ==
             ImageAxes<int64_t>::of(all_axes(shape->size()), true).in_order(false);
}

}  // namespace

Lowering pool_lowering() { return {supports, make, prefers_channels_last}; }

}  // namespace tiercel::cuda
