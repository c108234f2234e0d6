// Conv and ConvTranspose, with channels last. Depthwise ones are our own. Any other takes the first
// way that cuDNN has an engine for: fused with its epilogue, then alone, and else our direct
// kernel.
#include "cuda/cudnn/plan_cache.h"
#include "cuda/lowering/conv_weights.h"
#include "ops/activation.h"

namespace tiercel::cuda {
namespace {

/// What a step keeps while its sizes stay the same.
struct ConvState {
  Window window;
  FilterLayout layout;
  /// Null for our own kernels.
  std::shared_ptr<const cudnn::Plan> plan;

  int64_t pixels(int64_t WindowAxis::*side) const {
    return element_count(
        Sizes{window.batch, window.axes[0].*side, window.y().*side, window.x().*side});
  }

  /// Whether there is something to sum, and every position of a window fits in 32 bits.
  bool is_ordinary() const {
    const auto fits = [](const WindowAxis& axis) {
      const int64_t starts = std::max(axis.input, axis.output) * axis.stride;
      return starts + axis.kernel * axis.dilation + axis.pad_begin <= kMaxElements;
    };
    return window.in_channels > 0 && pixels(&WindowAxis::input) > 0 &&
           std::ranges::all_of(window.axes, fits);
  }

  bool has_depth() const {
    const WindowAxis& depth = window.axes[0];
    return depth.input != 1 || depth.output != 1 || depth.kernel != 1 || depth.pad_begin != 0;
  }
};

const void* data_of(const KernelContext& context, size_t input) {
  return context.has(input) ? context.input(input).data : nullptr;
}

class ConvKernel final : public CudaKernel {
 public:
  explicit ConvKernel(const KernelRequest& request)
      : kind_(window_kind(request.node)),
        dtype_(request.graph.type(request.node.inputs[kConvImage]).dtype),
        groups_(request.node.attributes.integer("group", 1)),
        activation_(fused_activation(request.node.attributes)),
        allows_tf32_(request.options.allow_tf32),
        constants_(store_conv_constants(request)) {
    for (const size_t input : {kConvWeights, kConvBias, kConvScale}) {
      packed_inputs_ |= request.graph.constant(request.node.input(input)) ? 1U << input : 0;
    }
    const Tensor* weights = request.graph.constant(request.node.inputs[kConvWeights]);
    if (weights != nullptr &&
        FilterLayout(Sizes::from(weights->shape()), groups_, kind_, dtype_).is_depthwise) {
      name_ = "depthwise convolution";
    }
  }

  std::string_view name() const override { return name_; }
  KernelTraits traits() const override { return {.packed_inputs = packed_inputs_}; }

 private:
  void prepare(KernelContext& context, CudaStream& stream) const override {
    auto& state = context.state<ConvState>();
    const Sizes& filter = context.input(kConvWeights).shape;
    state = {resolve_window(context.attributes, context.input(kConvImage), context.output(),
                            filter.slice(2, filter.size()), kind_),
             FilterLayout(filter, groups_, kind_, dtype_), nullptr};
    std::optional<cudnn::ConvProblem> problem = describe(state);
    if (!problem) {
      return;
    }
    auto& plans = stream.resource<cudnn::PlanCache>();
    problem->fusion = choose_fusion(context);
    state.plan = plans.get(stream, *problem);
    if (!state.plan) {
      problem->fusion = {};
      state.plan = plans.get(stream, *problem);
    }
  }

  void queue(KernelContext& context, CudaStream& stream) const override {
    const auto& state = context.state<ConvState>();
    if (!state.plan) {
      queue_own_kernel(context, stream);
      return;
    }
    const void* sums = queue_plan(context, stream);
    if (state.plan->fusion().has_bias) {
      return;
    }
    const Epilogue epilogue = make_epilogue(context, stream, sums);
    if (sums != epilogue.output) {
      launch_resized_epilogue(stream.queue(), epilogue, state.layout.padded_outputs);
    } else if (!epilogue.leaves_sums_unchanged()) {
      launch_epilogue(stream.queue(), epilogue);
    }
  }

  /// Nothing for a convolution that is not for cuDNN.
  std::optional<cudnn::ConvProblem> describe(const ConvState& state) const {
    const FilterLayout& layout = state.layout;
    if (layout.is_depthwise || !state.is_ordinary() ||
        state.pixels(&WindowAxis::input) * layout.padded_inputs > kMaxElements ||
        state.pixels(&WindowAxis::output) * layout.padded_outputs > kMaxElements) {
      return std::nullopt;
    }
    cudnn::ConvProblem problem{.dtype = dtype_,
                               .kind = kind_,
                               .image = {state.window.batch, layout.padded_inputs},
                               .filter = {layout.packing.padded_outer, layout.packing.padded_inner},
                               .output = {state.window.batch, layout.padded_outputs},
                               .allows_tf32 = allows_tf32_};
    for (size_t axis = state.has_depth() ? 0 : 1; axis < state.window.axes.size(); ++axis) {
      if (!problem.add_axis(state.window.axes[axis])) {
        return std::nullopt;
      }
    }
    return problem;
  }

  /// The whole epilogue or none of it: a part would save no kernel. For channels that are not whole
  /// runs of 16 bytes, such as a picture's, a fused engine can be many times slower than a plain
  /// one. Float16 takes one nonetheless if it has tensor cores, since that saves a rounding.
  cudnn::Fusion choose_fusion(const KernelContext& context) const {
    const auto& state = context.state<ConvState>();
    const bool has_relu = activation_ == kLibraryRelu;
    const bool has_addend = context.has(kConvAddend);
    const bool has_whole_runs =
        state.layout.packing.padded_inner * element_size(dtype_) % kDeviceAlignment == 0;
    const bool is_possible = kind_ == WindowKind::kForward &&
                             (has_whole_runs || dtype_ == DType::kFloat16) &&
                             constants_.scale == nullptr && fusable_bias(context) != nullptr &&
                             (has_relu || activation_.is_identity()) &&
                             state.layout.padded_outputs == state.window.out_channels;
    if (!is_possible || !(context.has(kConvBias) || has_addend || has_relu)) {
      return {};
    }
    return {.has_bias = true, .has_addend = has_addend, .has_relu = has_relu};
  }

  /// Gives where the results go: the output, unless its channels are padded.
  const void* queue_plan(const KernelContext& context, CudaStream& stream) const {
    const auto& state = context.state<ConvState>();
    const cudnn::Plan& plan = *state.plan;
    const FilterLayout& layout = state.layout;
    cudnn::ConvAddresses addresses{.image = data_of(context, kConvImage),
                                   .filter = queue_filter(context, stream),
                                   .bias = fusable_bias(context),
                                   .addend = data_of(context, kConvAddend),
                                   .output = context.output().data,
                                   .workspace = nullptr};
    if (plan.workspace_bytes() > 0) {
      addresses.workspace = stream.scratch(plan.workspace_bytes());
    }
    if (layout.padded_inputs != state.window.in_channels) {
      Epilogue copy{};
      copy.dtype = dtype_;
      copy.rows = state.pixels(&WindowAxis::input);
      copy.columns = layout.padded_inputs;
      copy.sums = addresses.image;
      copy.output = stream.scratch(copy.rows * copy.columns * element_size(dtype_));
      launch_resized_epilogue(stream.queue(), copy, state.window.in_channels);
      addresses.image = copy.output;
    }
    if (layout.padded_outputs != state.window.out_channels) {
      addresses.output = stream.scratch(state.pixels(&WindowAxis::output) * layout.padded_outputs *
                                        element_size(dtype_));
    }
    plan.execute(stream.queue().stream, addresses);
    return addresses.output;
  }

  void queue_own_kernel(const KernelContext& context, CudaStream& stream) const {
    const auto& state = context.state<ConvState>();
    const FilterLayout& layout = state.layout;
    DirectConv conv{.is_transposed = kind_ == WindowKind::kTransposed,
                    .axes = {},
                    .groups = groups_,
                    .group_inputs = layout.group_inputs,
                    .filter_strides = layout.strides,
                    .image = data_of(context, kConvImage),
                    .filter = queue_filter(context, stream),
                    .epilogue = make_epilogue(context, stream, nullptr)};
    std::ranges::transform(state.window.axes, conv.axes, [](const WindowAxis& axis) {
      return ConvAxis{axis.input,  axis.output,   axis.kernel,
                      axis.stride, axis.dilation, axis.pad_begin};
    });
    if (layout.is_depthwise && layout.group_outputs == 1 && !conv.is_transposed &&
        !state.has_depth() && state.is_ordinary()) {
      launch_depthwise_conv(stream.queue(), conv);
    } else {
      launch_direct_conv(stream.queue(), conv);
    }
  }

  /// Gives the packed weights.
  const void* queue_filter(const KernelContext& context, CudaStream& stream) const {
    const Operand& weights = context.input(kConvWeights);
    if (in_mask(packed_inputs_, kConvWeights) || weights.size() == 0) {
      return constants_.filter;
    }
    const FilterPacking& packing = context.state<ConvState>().layout.packing;
    if (packing.taps == 1 && packing.packed_size() == weights.size()) {
      return weights.data;
    }
    std::byte* packed = stream.scratch(packing.packed_size() * element_size(dtype_));
    launch_filter_packing(stream.queue(), packing, dtype_, weights.data, packed);
    return packed;
  }

  bool has_run_time_bias(const KernelContext& context) const {
    return context.has(kConvBias) && !in_mask(packed_inputs_, kConvBias);
  }

  /// In the node's own type. May be null.
  const void* fusable_bias(const KernelContext& context) const {
    return has_run_time_bias(context) ? data_of(context, kConvBias) : constants_.fusable_bias;
  }

  /// May queue the conversion of the bias.
  Epilogue make_epilogue(const KernelContext& context, CudaStream& stream, const void* sums) const {
    const Operand& output = context.output();
    const int64_t channels = output.shape.back();
    const float* bias = constants_.bias;
    if (has_run_time_bias(context) && dtype_ == DType::kFloat32) {
      bias = context.input(kConvBias).as<float>();
    } else if (has_run_time_bias(context)) {
      auto* widened = stream.scratch<float>(channels);
      launch_bias_widening(stream.queue(), channels, data_of(context, kConvBias), widened);
      bias = widened;
    }
    return {.dtype = dtype_,
            .rows = output.size() / channels,
            .columns = channels,
            .sums = sums,
            .scale = constants_.scale,
            .bias = bias,
            .addend = data_of(context, kConvAddend),
            .activation = activation_,
            .output = output.data};
  }

  WindowKind kind_;
  DType dtype_;
  int64_t groups_;
  Activation activation_;
  bool allows_tf32_;
  ConvConstants constants_;
  uint32_t packed_inputs_ = 0;
  std::string_view name_ = "convolution";
};

bool supports(const Graph& graph, const Node& node) {
  if (node.op != "Conv" && node.op != "ConvTranspose") {
    return false;
  }
  constexpr size_t kMostAxes = 5;
  const Type& output = graph.type(node.outputs[0]);
  const ValueId bias = node.input(kConvBias);
  const bool takes_bias = bias == kAbsent || graph.type(bias).dtype == output.dtype ||
                          (graph.constant(bias) != nullptr && is_float(graph.type(bias).dtype));
  return is_gpu_float(output.dtype) && output.shape && output.shape->size() <= kMostAxes &&
         takes_bias;
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  if (!request.node.attributes.flag(kChannelsLast)) {
    fail(ErrorCode::kInternal, "a convolution came to the GPU with its channels first");
  }
  return std::make_unique<ConvKernel>(request);
}

}  // namespace

Lowering conv_lowering() {
  return {supports, make, [](const Graph& /*graph*/, const Node& /*node*/) { return true; }};
}

}  // namespace tiercel::cuda
