#include "cuda/lowering/conv_weights.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "tensor/convert.h"

namespace tiercel::cuda {
namespace {

/// Tensor cores read float16 channels in eights. cuDNN would pad other counts itself, but it would
/// do so to the weights as well, in every run.
constexpr int64_t kChannelMultiple = 8;
/// It has engines for a picture's own few channels.
constexpr int64_t kMostPictureChannels = 4;

/// Nothing if the products overflow the weights' type, or are so small that it keeps few of their
/// digits. That is judged over the whole layer: trained ones have channels scaled to almost
/// nothing.
std::optional<Tensor> fold_scale(const Tensor& weights, const Tensor& scale,
                                 const FilterLayout& layout, WindowKind kind) {
  constexpr double kMostRelativeError = 0x1p-10;
  const std::vector<float> factors = to_vector<float>(scale);
  std::vector<float> products = to_vector<float>(weights);
  const FilterPacking& packing = layout.packing;
  float* next = products.data();
  for (int64_t outer = 0; outer < packing.outer; ++outer) {
    const int64_t first_of_group = outer / layout.group_inputs * layout.group_outputs;
    for (int64_t inner = 0; inner < packing.inner; ++inner) {
      const float factor = factors[kind == WindowKind::kForward ? outer : first_of_group + inner];
      for (int64_t tap = 0; tap < packing.taps; ++tap) {
        *next++ *= factor;
      }
    }
  }
  Tensor folded = make_tensor(products, weights.shape(), weights.dtype());
  const std::vector<float> rounded = to_vector<float>(folded);
  double squares = 0;
  double squared_errors = 0;
  for (size_t i = 0; i < products.size(); ++i) {
    const double product = products[i];
    squares += product * product;
    squared_errors += (rounded[i] - product) * (rounded[i] - product);
  }
  const bool is_faithful = std::sqrt(squared_errors) <= kMostRelativeError * std::sqrt(squares);
  return is_faithful ? std::optional(std::move(folded)) : std::nullopt;
}

/// `weights` may be unaligned.
template <size_t kWidth>
void pack_filter(const FilterPacking& packing, const void* weights, std::byte* packed) {
  std::memset(packed, 0, packing.packed_size() * kWidth);
  const auto* next = static_cast<const std::byte*>(weights);
  for (int64_t outer = 0; outer < packing.outer; ++outer) {
    for (int64_t inner = 0; inner < packing.inner; ++inner) {
      for (int64_t tap = 0; tap < packing.taps; ++tap, next += kWidth) {
        const int64_t place = (outer * packing.taps + tap) * packing.padded_inner + inner;
        std::memcpy(packed + place * kWidth, next, kWidth);
      }
    }
  }
}

const void* store_filter(const KernelRequest& request, const FilterPacking& packing,
                         const Tensor& weights, ValueId folded_scale) {
  const Node& node = request.node;
  const auto pack = weights.dtype() == DType::kFloat16 ? pack_filter<2> : pack_filter<4>;
  return request.weights.get(
      {&request.graph,
       {node.inputs[kConvWeights], folded_scale},
       fmt::format("{} filter in {} groups", node.op, node.attributes.integer("group", 1))},
      packing.packed_size() * element_size(weights.dtype()),
      [&](std::byte* packed) { pack(packing, TensorAccess::elements(weights), packed); },
      request.memory);
}

/// A constant as elements of `dtype`. Null if it is no constant.
const void* store_as(const KernelRequest& request, ValueId id, DType dtype) {
  const Tensor* constant = request.graph.constant(id);
  if (constant == nullptr || constant->size() == 0) {
    return nullptr;
  }
  const auto count = static_cast<int64_t>(constant->size());
  return request.weights.get(
      {&request.graph, {id}, fmt::format("channel values as {}", dtype)},
      count * element_size(dtype),
      [&](std::byte* stored) {
        convert(constant->dtype(), TensorAccess::elements(*constant), dtype, stored, count);
      },
      request.memory);
}

const void* store_zeros(const KernelRequest& request, int64_t bytes) {
  return request.weights.get(
      {&request.graph, {}, fmt::format("{} bytes of zeros", bytes)}, bytes,
      [&](std::byte* stored) { std::memset(stored, 0, bytes); }, request.memory);
}

bool fits_float16(const Tensor& values) {
  constexpr float kLargestFloat16 = 65504;
  return std::ranges::all_of(to_vector<float>(values),
                             [](float value) { return std::fabs(value) <= kLargestFloat16; });
}

}  // namespace

FilterLayout::FilterLayout(const Sizes& shape, int64_t groups, WindowKind kind, DType dtype) {
  const bool is_forward = kind == WindowKind::kForward;
  group_inputs = is_forward ? shape[1] : shape[0] / groups;
  group_outputs = is_forward ? shape[0] / groups : shape[1];
  is_depthwise = group_inputs == 1 && (groups > 1 || group_outputs == 1);
  padded_inputs = groups * group_inputs;
  padded_outputs = groups * group_outputs;
  const int64_t taps = element_count(shape.slice(2, shape.size()));
  if (is_depthwise) {
    packing = {1, padded_outputs, taps, 1, padded_outputs};
    strides = {.group = group_outputs, .output = 1, .tap = padded_outputs, .input = 0};
    return;
  }
  if (dtype == DType::kFloat16 && groups == 1 && element_count(shape) > 0) {
    padded_inputs = is_forward && group_inputs <= kMostPictureChannels
                        ? std::bit_ceil(static_cast<uint32_t>(group_inputs))
                        : round_up(group_inputs, kChannelMultiple);
    padded_outputs = round_up(group_outputs, kChannelMultiple);
  }
  packing = {shape[0], shape[1], taps, is_forward ? padded_outputs : padded_inputs,
             (is_forward ? padded_inputs : padded_outputs) / groups};
  const int64_t outer_stride = checked_multiply(taps, packing.padded_inner);
  if (checked_multiply(packing.padded_outer, outer_stride) > kMaxElements) {
    fail(ErrorCode::kUnsupported,
         "expected at most {} weights for the GPU, padding included, found the shape {}",
         kMaxElements, shape);
  }
  strides = {.group = shape[0] / groups * outer_stride,
             .output = is_forward ? outer_stride : 1,
             .tap = packing.padded_inner,
             .input = is_forward ? 1 : outer_stride};
}

ConvConstants store_conv_constants(const KernelRequest& request) {
  const Graph& graph = request.graph;
  const Node& node = request.node;
  const DType dtype = graph.type(node.inputs[kConvImage]).dtype;
  const ValueId bias = node.input(kConvBias);
  ValueId scale = node.input(kConvScale);
  ConvConstants constants;
  const Tensor* weights = graph.constant(node.inputs[kConvWeights]);
  if (weights != nullptr && weights->size() > 0) {
    const FilterLayout layout(Sizes::from(weights->shape()), node.attributes.integer("group", 1),
                              window_kind(node), dtype);
    // Our own depthwise kernels scale their sums at no cost.
    const std::optional<Tensor> folded =
        scale != kAbsent && !layout.is_depthwise
            ? fold_scale(*weights, *graph.constant(scale), layout, window_kind(node))
            : std::nullopt;
    const ValueId folded_scale = folded ? std::exchange(scale, kAbsent) : kAbsent;
    constants.filter =
        store_filter(request, layout.packing, folded.value_or(*weights), folded_scale);
    if (bias == kAbsent) {
      constants.fusable_bias = store_zeros(request, layout.padded_outputs * element_size(dtype));
    }
  }
  constants.scale = static_cast<const float*>(store_as(request, scale, DType::kFloat32));
  constants.bias = static_cast<const float*>(store_as(request, bias, DType::kFloat32));
  if (constants.bias != nullptr &&
      (dtype == DType::kFloat32 || fits_float16(*graph.constant(bias)))) {
    constants.fusable_bias = store_as(request, bias, dtype);
  }
  return constants;
}

}  // namespace tiercel::cuda
