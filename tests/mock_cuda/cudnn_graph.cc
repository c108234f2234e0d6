#include "mock_cuda/cudnn_graph.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "tensor/convert.h"

namespace tiercel::mock::cudnn {
namespace {

using Floats = std::vector<float>;
using Numbers = std::vector<int64_t>;

TensorView tensor_of(const Descriptor& operation, Descriptor::Name name) {
  return TensorView(operation.part(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
}

DType dtype_of(const TensorView& tensor) {
  return tensor.type == CUDNN_DATA_HALF ? DType::kFloat16 : DType::kFloat32;
}

int64_t spatial_size(const TensorView& tensor) {
  return std::reduce(tensor.sizes.begin() + 2, tensor.sizes.end(), int64_t{1}, std::multiplies());
}

/// The offset of each element of the spatial axes, in order.
Numbers spatial_offsets(const TensorView& tensor) {
  Numbers offsets(spatial_size(tensor));
  for (int64_t pixel = 0; pixel < std::ssize(offsets); ++pixel) {
    int64_t rest = pixel;
    for (size_t axis = tensor.sizes.size() - 1; axis >= 2; --axis) {
      offsets[pixel] += rest % tensor.sizes[axis] * tensor.strides[axis];
      rest /= tensor.sizes[axis];
    }
  }
  return offsets;
}

/// Visits the elements' offsets in the order [first axis, spatial axes, second axis].
template <class Function>
void for_each_offset(const TensorView& tensor, const Function& visit) {
  const Numbers pixels = spatial_offsets(tensor);
  for (int64_t first = 0; first < tensor.sizes[0]; ++first) {
    for (const int64_t pixel : pixels) {
      for (int64_t second = 0; second < tensor.sizes[1]; ++second) {
        visit(first * tensor.strides[0] + pixel + second * tensor.strides[1]);
      }
    }
  }
}

Floats load_span(const TensorView& tensor, const Addresses& addresses) {
  Floats span(tensor.span());
  convert(dtype_of(tensor), addresses.at(tensor.id), DType::kFloat32, span.data(), tensor.span());
  return span;
}

/// In the order of `for_each_offset`.
Floats load(const TensorView& tensor, const Addresses& addresses, bool as_tf32 = false) {
  const Floats span = load_span(tensor, addresses);
  const uint32_t kept_bits = as_tf32 ? 0xFFFFE000U : 0xFFFFFFFFU;
  Floats values(tensor.sizes[0] * tensor.sizes[1] * spatial_size(tensor));
  float* next = values.data();
  for_each_offset(tensor, [&](int64_t offset) {
    *next++ = std::bit_cast<float>(std::bit_cast<uint32_t>(span[offset]) & kept_bits);
  });
  return values;
}

void store(const TensorView& tensor, const Addresses& addresses, const Floats& values) {
  Floats span = load_span(tensor, addresses);
  const float* next = values.data();
  for_each_offset(tensor, [&](int64_t offset) { span[offset] = *next++; });
  convert(DType::kFloat32, span.data(), dtype_of(tensor), addresses.at(tensor.id), tensor.span());
}

float dot(const float* left, const float* right, int64_t count) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  const auto product = [&](int64_t at) {
    return *reinterpret_cast<const Four*>(left + at) * *reinterpret_cast<const Four*>(right + at);
  };
  Four sums{};
  int64_t done = 0;
  for (; done + 16 <= count; done += 16) {
    sums += (product(done) + product(done + 4)) + (product(done + 8) + product(done + 12));
  }
  return std::inner_product(left + done, left + count, right + done,
                            (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/// The pixel of `x` that a pixel of `y` meets through a tap, or -1 for the padding.
int64_t locate(const Convolution& conv, int64_t y_pixel, int64_t tap) {
  int64_t x_pixel = 0;
  int64_t step = 1;
  for (size_t axis = conv.strides.size(); axis-- > 0;) {
    const int64_t at = y_pixel % conv.y.sizes[axis + 2] * conv.strides[axis] +
                       tap % conv.w.sizes[axis + 2] * conv.dilations[axis] - conv.pads[axis];
    if (at < 0 || at >= conv.x.sizes[axis + 2]) {
      return -1;
    }
    x_pixel += at * step;
    step *= conv.x.sizes[axis + 2];
    y_pixel /= conv.y.sizes[axis + 2];
    tap /= conv.w.sizes[axis + 2];
  }
  return x_pixel + y_pixel * step;
}

Floats convolve(const Convolution& conv, const Floats& input, const Floats& weights) {
  const TensorView& result = conv.is_forward ? conv.y : conv.x;
  Floats sums(result.sizes[0] * result.sizes[1] * spatial_size(result));
  const int64_t taps = spatial_size(conv.w);
  const int64_t x_channels = conv.x.sizes[1];
  const int64_t y_channels = conv.y.sizes[1];
  const int64_t depth = conv.w.sizes[1];
  const int64_t group_size = y_channels / (x_channels / depth);
  const int64_t y_pixels = conv.y.sizes[0] * spatial_size(conv.y);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t y_pixel = 0; y_pixel < y_pixels; ++y_pixel) {
      const int64_t x_pixel = locate(conv, y_pixel, tap);
      for (int64_t group = 0; x_pixel >= 0 && group * depth < x_channels; ++group) {
        const int64_t x_at = x_pixel * x_channels + group * depth;
        for (int64_t channel = group * group_size; channel < (group + 1) * group_size; ++channel) {
          const float* line = &weights[(channel * taps + tap) * depth];
          const int64_t y_at = y_pixel * y_channels + channel;
          if (conv.is_forward) {
            sums[y_at] += dot(&input[x_at], line, depth);
            continue;
          }
          for (int64_t i = 0; i < depth; ++i) {
            sums[x_at + i] += input[y_at] * line[i];
          }
        }
      }
    }
  }
  return sums;
}

const Descriptor& first_operation(const Descriptor& graph) {
  return *graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).parts.at(0);
}

}  // namespace

TensorView::TensorView(const Descriptor& descriptor)
    : id(descriptor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      type(descriptor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
      sizes(descriptor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
      strides(descriptor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
      alignment(descriptor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      is_virtual(descriptor.one<uint8_t>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) {
  expect(type == CUDNN_DATA_HALF || type == CUDNN_DATA_FLOAT, "float16 or float32");
  expect(sizes.size() == strides.size() && (sizes.size() == 4 || sizes.size() == 5),
         "4 or 5 sizes, and as many strides");
  expect(std::ranges::min(sizes) > 0 && std::ranges::min(strides) > 0 && span() <= INT32_MAX,
         "positive sizes and strides, and fewer than 2^31 elements");
  expect(std::has_single_bit(static_cast<uint64_t>(alignment)), "a power of two as alignment");
}

int64_t TensorView::span() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    last += (sizes[axis] - 1) * strides[axis];
  }
  return last + 1;
}

Convolution::Convolution(const Descriptor& operation)
    : is_forward(operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR),
      x(tensor_of(operation, is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X
                                        : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX)),
      w(tensor_of(operation, is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W
                                        : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W)),
      y(tensor_of(operation, is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y
                                        : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY)) {
  const auto alpha =
      operation.one<float>(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA
                                      : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA);
  const auto beta =
      operation.one<float>(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA
                                      : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
  expect(alpha == 1 && beta == 0, "a result that replaces the old one");
  const Descriptor& window =
      operation.part(is_forward ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC
                                : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                     CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  expect(window.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
             window.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                 CUDNN_CROSS_CORRELATION,
         "a cross-correlation that sums in float32");
  strides = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  dilations = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  pads = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Numbers pads_after = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  const auto rank = static_cast<size_t>(window.one<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
  for (const size_t count : {strides.size(), dilations.size(), pads.size(), pads_after.size(),
                             x.sizes.size() - 2, w.sizes.size() - 2, y.sizes.size() - 2}) {
    expect(count == rank, "the same spatial axes throughout");
  }
  expect(x.sizes[0] == y.sizes[0] && y.sizes[1] == w.sizes[0] && x.sizes[1] % w.sizes[1] == 0 &&
             y.sizes[1] % (x.sizes[1] / w.sizes[1]) == 0,
         "batches and channels that agree");
  for (size_t axis = 0; axis < rank; ++axis) {
    expect(strides[axis] > 0 && dilations[axis] > 0 && pads[axis] >= 0 && pads_after[axis] >= 0,
           "positive strides and dilations, and no negative pad");
    const int64_t slack = x.sizes[axis + 2] + pads[axis] + pads_after[axis] -
                          (w.sizes[axis + 2] - 1) * dilations[axis] - 1;
    expect(slack >= 0 && y.sizes[axis + 2] == slack / strides[axis] + 1,
           "an output size that follows from the pads");
  }
}

ConvGraph::ConvGraph(const Descriptor& graph)
    : convolution(first_operation(graph)),
      output(convolution.is_forward ? convolution.y : convolution.x) {
  const auto& operations = graph.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).parts;
  std::set<int64_t> ids;
  for (size_t i = 1; i < operations.size(); ++i) {
    ids.insert(output.id);
    add_pointwise(*operations[i], i == 1);
  }
  // One pixel's addend has the sizes of a bias.
  if (addend && !bias && addend->span() == output.sizes[1]) {
    bias = std::exchange(addend, std::nullopt);
  }
  expect(operations.size() == 1 || (bias && convolution.is_forward),
         "a forward convolution and a bias in a fused graph");
  for (const TensorView& tensor : tensors()) {
    ids.insert(tensor.id);
    expect(!tensor.is_virtual && tensor.type == output.type, "real operands of one type");
  }
  expect(ids.size() == tensors().size() + operations.size() - 1, "an id for each tensor");
}

void ConvGraph::add_pointwise(const Descriptor& operation, bool may_be_addend) {
  const Descriptor& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                                              CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  expect(function.one<cudnnDataType_t>(CUDNN_ATTR_POINTWISE_MATH_PREC) == CUDNN_DATA_FLOAT &&
             operation.one<float>(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1) == 1 &&
             operation.one<float>(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2) == 1,
         "float32 arithmetic without factors");
  expect(tensor_of(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC) == output &&
             output.is_virtual && output.type == CUDNN_DATA_FLOAT && !has_relu,
         "a chain of virtual float32 tensors, with a ReLU only at its end");
  const Numbers sizes = output.sizes;
  output = tensor_of(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  expect(output.sizes == sizes, "a result with the sizes of its input");
  const auto mode = function.one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    has_relu = true;
    return;
  }
  expect(mode == CUDNN_POINTWISE_ADD && !bias, "an addend, a bias and a ReLU, in that order");
  const TensorView other = tensor_of(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  if (may_be_addend && other.sizes == sizes) {
    expect(other.strides == output.strides, "an addend with the output's layout");
    addend = other;
    return;
  }
  Numbers one_pixel(sizes.size(), 1);
  one_pixel[1] = sizes[1];
  expect(other.sizes == one_pixel, "a bias with one element for each channel");
  bias = other;
}

std::vector<TensorView> ConvGraph::tensors() const {
  std::vector<TensorView> all{convolution.is_forward ? convolution.x : convolution.y,
                              convolution.w};
  for (const std::optional<TensorView>& other : {addend, bias}) {
    if (other) {
      all.push_back(*other);
    }
  }
  all.push_back(output);
  return all;
}

void ConvGraph::compute(const Addresses& addresses, const Flaws& flaws) const {
  Floats values = convolve(convolution, load(tensors().front(), addresses, flaws.rounds_to_tf32),
                           load(convolution.w, addresses, flaws.rounds_to_tf32));
  for (const std::optional<TensorView>& other : {addend, bias}) {
    const Floats terms = other ? load(*other, addresses) : Floats();
    for (size_t first = 0; other && first < values.size(); first += terms.size()) {
      std::transform(terms.begin(), terms.end(), &values[first], &values[first], std::plus());
    }
  }
  for (float& value : values) {
    const float lowest = has_relu ? 0 : -INFINITY;
    value = bias && flaws.drops_nan ? std::fmax(value, lowest) : std::max(value, lowest);
    value = bias && flaws.drops_infinity ? std::min(value, 1000.0F) : value;
    value += flaws.error;
  }
  store(output, addresses, values);
}

}  // namespace tiercel::mock::cudnn
