// Softmax, LogSoftmax, and the Lp, layer, RMS, instance, group and batch norms.
#include "cuda/kernels/normalize.h"

#include "cuda/lowering/lines.h"
#include "ops/activation.h"
#include "ops/norms.h"
#include "ops/window.h"

namespace tiercel::cuda {
namespace {

static_assert(kMaxAddendRank <= size_t{2} * Spread::kMaxRuns);

Norm norm_of(const KernelContext& context, NormKind kind, const Lines& lines) {
  return {.kind = kind,
          .lines = lines,
          .output = totals_in(context.output()),
          .epsilon = context.attributes.real("epsilon", 1e-5F),
          .activation = fused_activation(context.attributes)};
}

template <NormKind kKind>
Norm describe_along_axis(const KernelContext& context) {
  return norm_of(context, kKind, lines_along(context, context.attributes.integer("axis", -1)));
}

Norm describe_lp_norm(const KernelContext& context) {
  return context.attributes.integer("p", 2) == 1 ? describe_along_axis<NormKind::kL1>(context)
                                                 : describe_along_axis<NormKind::kL2>(context);
}

/// An input that is broadcast to the output.
NormOperand broadcast_operand(const KernelContext& context, size_t index) {
  if (!context.has(index) || context.output().size() == 0) {
    return {};
  }
  const Operand& operand = context.input(index);
  const Sizes& shape = context.output().shape;
  const Sizes strides = operand.broadcast_strides(shape.size());
  Spread spread;
  int64_t period = 1;
  bool is_in_run = false;
  for (size_t axis = shape.size(); axis-- > 0; period *= shape[axis]) {
    if (shape[axis] == 1) {
      continue;
    }
    if (strides[axis] != 0 && !is_in_run) {
      spread.runs[spread.run_count++] = {Divisor(period), {}, static_cast<uint32_t>(strides[axis])};
    }
    is_in_run = strides[axis] != 0;
    if (is_in_run) {
      Divisor& count = spread.runs[spread.run_count - 1].count;
      count = Divisor(count.value() * shape[axis]);
    }
  }
  return {operand.dtype, operand.data, spread};
}

template <NormKind kKind>
void queue_layer_norm(KernelContext& context, CudaStream& stream) {
  const Operand& input = context.input(0);
  const Sizes& shape = context.output().shape;
  const AroundAxis around =
      around_axis(shape, normalize_axis(context.attributes.integer("axis", -1), shape.size()));
  Norm norm = norm_of(context, kKind,
                      {input.dtype, input.data, around.outer, around.length * around.inner, 1});
  norm.scale = broadcast_operand(context, kNormScale);
  norm.bias = broadcast_operand(context, kNormBias);
  norm.means = context.outputs.size() > 1 ? context.output(1).as<float>() : nullptr;
  norm.factors = context.outputs.size() > 2 ? context.output(2).as<float>() : nullptr;
  if (context.has(kNormAddend) && context.input(kNormAddend).shape == input.shape) {
    norm.addend = context.input(kNormAddend).data;
  } else if (context.has(kNormAddend)) {
    const Totals sums{input.dtype, stream.scratch(byte_count(input.dtype, shape))};
    launch_spread_sum(stream.queue(), broadcast_operand(context, kNormInput),
                      broadcast_operand(context, kNormAddend), sums, element_count(shape));
    norm.lines.values = sums.values;
  }
  launch_norm(stream.queue(), norm, scratch_of(stream));
}

/// The first input, with its channels as the axis.
Lines channels_of(const KernelContext& context) {
  return lines_along(context, context.attributes.flag(kChannelsLast) ? -1 : 1);
}

/// An input with one element for each channel, or for each group of them.
NormOperand channel_operand(const KernelContext& context, size_t index) {
  const Operand& operand = context.input(index);
  const Lines channels = channels_of(context);
  const Divisor period(channels.length / operand.size() * channels.inner);
  return {operand.dtype, operand.data, {{{period, Divisor(operand.size())}}, 1}};
}

Norm describe_group_norm(const KernelContext& context, int64_t groups) {
  const Operand& input = context.input(0);
  const int64_t batch = input.shape[0];
  const int64_t channels = channels_of(context).length;
  const int64_t pixels = input.size() / batch / channels;
  Norm norm = norm_of(context, NormKind::kStandard,
                      {input.dtype, input.data, batch * groups, channels / groups * pixels, 1});
  if (context.attributes.flag(kChannelsLast)) {
    norm.lines = {input.dtype, input.data, batch, pixels, channels};
    norm.bundle = channels / groups;
  }
  norm.scale = channel_operand(context, kNormScale);
  norm.bias = channel_operand(context, kNormBias);
  return norm;
}

Norm describe_groups(const KernelContext& context) {
  return describe_group_norm(context, context.attributes.get<int64_t>("num_groups"));
}

Norm describe_instances(const KernelContext& context) {
  return describe_group_norm(context, channels_of(context).length);
}

Norm describe_batch_norm(const KernelContext& context) {
  Norm norm = norm_of(context, NormKind::kGiven, channels_of(context));
  norm.scale = channel_operand(context, kNormScale);
  norm.bias = channel_operand(context, kNormBias);
  norm.mean = channel_operand(context, 3);
  norm.variance = channel_operand(context, 4);
  return norm;
}

struct NormOp {
  std::string_view op;
  std::string_view kernel;
  QueueFunction queue;
};

template <Norm (*kDescribe)(const KernelContext&)>
void queue_norm(KernelContext& context, CudaStream& stream) {
  launch_norm(stream.queue(), kDescribe(context), scratch_of(stream));
}

const NormOp* find_norm(std::string_view op) {
  using enum NormKind;
  static constexpr auto kNorms = std::to_array<NormOp>({
      {"BatchNormalization", "batch_norm", queue_norm<describe_batch_norm>},
      {"GroupNormalization", "group_norm", queue_norm<describe_groups>},
      {"InstanceNormalization", "instance_norm", queue_norm<describe_instances>},
      {"LayerNormalization", "layer_norm", queue_layer_norm<kStandard>},
      {"LogSoftmax", "log_softmax", queue_norm<describe_along_axis<kLogSoftmax>>},
      {"LpNormalization", "lp_norm", queue_norm<describe_lp_norm>},
      {"RMSNormalization", "rms_norm", queue_layer_norm<kRootMeanSquare>},
      {"Softmax", "softmax", queue_norm<describe_along_axis<kSoftmax>>},
  });
  const auto* found = std::ranges::find(kNorms, op, &NormOp::op);
  return found == kNorms.end() ? nullptr : found;
}

bool supports(const Graph& graph, const Node& node) {
  if (find_norm(node.op) == nullptr) {
    return false;
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kAbsent) {
      continue;
    }
    // A scale or a bias has at most one run of axes for every two that it has.
    const Type& type = graph.type(node.inputs[i]);
    const bool is_spread = i == kNormScale || i == kNormBias;
    if (!is_gpu_float(type.dtype) ||
        (is_spread && (!type.shape || std::ssize(*type.shape) > int64_t{2} * Spread::kMaxRuns))) {
      return false;
    }
  }
  return true;
}

std::unique_ptr<Kernel> make(const KernelRequest& request) {
  const NormOp& norm = *find_norm(request.node.op);
  return make_function_kernel(norm.kernel, norm.queue, {.overwritable_inputs = 1});
}

bool prefers_channels_last(const Graph& /*graph*/, const Node& node) {
  return is_channel_norm(node.op);
}

}  // namespace

Lowering normalize_lowering() { return {supports, make, prefers_channels_last}; }

}  // namespace tiercel::cuda
