// Operators that rescale by statistics: Softmax and the norms. Statistics are taken in double.
#include <cmath>

#include "ops/elementwise.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// The elements of an array along one axis, with the other positions fixed.
template <class T>
struct Line {
  const T* input;
  T* output;
  int64_t length;
  int64_t stride;
  int64_t outer_index;

  double operator[](int64_t i) const { return input[i * stride]; }
  void set(int64_t i, double value) const { output[i * stride] = static_cast<T>(value); }
};

/// Calls the generic `visit` with each line from the first input to the output.
template <class Visit>
void for_each_line(KernelContext& context, AroundAxis shape, const Visit& visit) {
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    const T* input = context.read<T>(0);
    T* output = context.stage<T>();
    context.pool.run_ranges(shape.outer * shape.inner, 8 * shape.length, [&](Range range, int) {
      for (int64_t index = range.begin; index < range.end; ++index) {
        const int64_t outer = index / shape.inner;
        const int64_t offset = outer * shape.length * shape.inner + index % shape.inner;
        visit(Line<T>{input + offset, output + offset, shape.length, shape.inner, outer});
      }
    });
    context.commit(output);
  });
}

void infer_softmax(ShapeContext& context) {
  infer_like_float_input(context);
  normalize_axis(context.attributes.integer("axis", -1), context.shape(0).size());
}

template <bool kLogarithm>
void run_softmax(KernelContext& context) {
  const Sizes& shape = context.input(0).shape;
  const size_t axis = normalize_axis(context.attributes.integer("axis", -1), shape.size());
  for_each_line(context, around_axis(shape, axis), [](const auto& line) {
    double largest = line[0];
    for (int64_t i = 1; i < line.length; ++i) {
      largest = larger(largest, line[i]);
    }
    double sum = 0;
    for (int64_t i = 0; i < line.length; ++i) {
      sum += std::exp(line[i] - largest);
    }
    const double log_sum = std::log(sum);
    for (int64_t i = 0; i < line.length; ++i) {
      const double logarithm = line[i] - largest - log_sum;
      line.set(i, kLogarithm ? logarithm : std::exp(logarithm));
    }
  });
}

/// An input of [batch, channels, ...] and one number for each channel in every other input.
void infer_channel_norm(ShapeContext& context) {
  infer_like_float_input(context);
  context.require_rank_at_least(0, 2);
  for (size_t i = 1; i < context.input_count(); ++i) {
    context.require_shape(i, {context.shape(0)[1]});
  }
}

/// One line for each channel of each item of the batch.
AroundAxis planes_of(const Sizes& shape) {
  return {shape[0] * shape[1], element_count(shape.slice(2, shape.size())), 1};
}

void run_batch_norm(KernelContext& context) {
  const Sizes& shape = context.input(0).shape;
  const double epsilon = context.attributes.real("epsilon", 1e-5F);
  const auto* scale = context.read<double>(1);
  const auto* bias = context.read<double>(2);
  const auto* mean = context.read<double>(3);
  const auto* variance = context.read<double>(4);
  for_each_line(context, planes_of(shape), [&](const auto& line) {
    const int64_t channel = line.outer_index % shape[1];
    const double factor = scale[channel] / std::sqrt(variance[channel] + epsilon);
    for (int64_t i = 0; i < line.length; ++i) {
      line.set(i, (line[i] - mean[channel]) * factor + bias[channel]);
    }
  });
}

void run_instance_norm(KernelContext& context) {
  const Sizes& shape = context.input(0).shape;
  const double epsilon = context.attributes.real("epsilon", 1e-5F);
  const auto* scale = context.read<double>(1);
  const auto* bias = context.read<double>(2);
  for_each_line(context, planes_of(shape), [&](const auto& line) {
    const auto count = static_cast<double>(line.length);
    double sum = 0;
    for (int64_t i = 0; i < line.length; ++i) {
      sum += line[i];
    }
    const double mean = sum / count;
    double squares = 0;
    for (int64_t i = 0; i < line.length; ++i) {
      squares += (line[i] - mean) * (line[i] - mean);
    }
    const int64_t channel = line.outer_index % shape[1];
    const double factor = scale[channel] / std::sqrt(squares / count + epsilon);
    for (int64_t i = 0; i < line.length; ++i) {
      line.set(i, (line[i] - mean) * factor + bias[channel]);
    }
  });
}

void run_lrn(KernelContext& context) {
  const Attributes& attributes = context.attributes;
  const int64_t size = attributes.get<int64_t>("size");
  require(size > 0, "expected a positive size, found {}", size);
  const double alpha = attributes.real("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = attributes.real("beta", 0.75F);
  const double bias = attributes.real("bias", 1);
  for_each_line(context, around_axis(context.input(0).shape, 1), [&](const auto& line) {
    for (int64_t i = 0; i < line.length; ++i) {
      double squares = 0;
      const int64_t end = std::min(i + size / 2 + 1, line.length);
      for (int64_t near = std::max<int64_t>(i - (size - 1) / 2, 0); near < end; ++near) {
        squares += line[near] * line[near];
      }
      line.set(i, line[i] / std::pow(bias + alpha * squares, beta));
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"BatchNormalization", {5, 5}, infer_channel_norm, run_batch_norm},
    {"InstanceNormalization", {3, 3}, infer_channel_norm, run_instance_norm},
    {"LRN", {1, 1}, infer_channel_norm, run_lrn},
    {"LogSoftmax", {1, 1}, infer_softmax, run_softmax<true>},
    {"Softmax", {1, 1}, infer_softmax, run_softmax<false>},
});

}  // namespace

std::span<const OpDef> normalization_ops() { return kOps; }

}  // namespace tiercel
