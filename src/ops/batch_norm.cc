// BatchNormalization, with given statistics or with those of the batch. It computes in double.
#include "ops/batch_norm.h"

#include <cmath>

#include "ops/loop_nest.h"
#include "ops/moments.h"
#include "ops/norms.h"
#include "ops/op_def.h"
#include "ops/shape_checks.h"

namespace tiercel {
namespace {

enum Input : size_t { kData, kScale, kBias, kMean, kVariance };

void infer_batch_norm(ShapeContext& context) {
  for (size_t input = 0; input < context.input_count(); ++input) {
    context.require_float(input);
  }
  for (size_t output = 1; output < context.output_count(); ++output) {
    context.output(output).dtype = context.dtype(kMean);
  }
  if (!all_ranks_known(context)) {
    return;
  }
  context.require_rank_at_least(kData, 1);
  const Dims& shape = context.shape(kData);
  // Before opset 7, the parameters were for channels even without `spatial`.
  const bool for_channels =
      context.attributes.flag("spatial", true) || context.shape(kScale).size() == 1;
  Dims features{1};
  if (shape.size() > 1) {
    features =
        for_channels ? Dims{channels_of_norm(context)} : Dims::from(shape.slice(1, shape.size()));
  }
  for (size_t input = kScale; input <= kVariance; ++input) {
    context.require_shape(input, features);
  }
  for (size_t output = 0; output < context.output_count(); ++output) {
    context.output(output).shape = output == 0 ? shape : features;
  }
}

struct Statistics {
  const double* mean;
  const double* variance;
};

/// The input as [batch, features, elements that share a feature's parameters].
AroundAxis features_of(const KernelContext& context) {
  const Sizes& shape = context.input(kData).shape;
  const size_t shared = std::min(1 + context.input(kScale).shape.size(), shape.size());
  return {shape[0], context.input(kScale).size(), element_count(shape.slice(shared, shape.size()))};
}

Statistics measure_batch(KernelContext& context) {
  const AroundAxis shape = features_of(context);
  const int64_t count = shape.outer * shape.inner;
  auto* rows = context.scratch<double>(shape.length * count);
  if (count > 0) {
    const Sizes sizes{shape.outer, shape.length, shape.inner};
    copy_strided(context.pool, DType::kFloat64, sizes,
                 {const_cast<double*>(context.read<double>(kData)), dense_strides(sizes)},
                 {rows, {shape.inner, count, 1}});
  }
  auto* mean = context.scratch<double>(shape.length);
  auto* variance = context.scratch<double>(shape.length);
  context.pool.run_ranges(shape.length, 2 * count, [&](Range features, int) {
    for (int64_t feature = features.begin; feature < features.end; ++feature) {
      const Moments<double> moments = moments_of(rows + feature * count, count);
      mean[feature] = moments.mean();
      variance[feature] = moments.variance;
    }
  });
  return {mean, variance};
}

void write_statistics(KernelContext& context, Statistics given, Statistics batch) {
  const double momentum = context.attributes.real("momentum", 0.9F);
  for (size_t output = 1; output < context.outputs.size(); ++output) {
    const bool is_running = output <= 2;
    const double* old = output % 2 == 1 ? given.mean : given.variance;
    const double* current = output % 2 == 1 ? batch.mean : batch.variance;
    auto* result = context.stage<double>(output);
    for (int64_t i = 0; i < context.output(output).size(); ++i) {
      result[i] = is_running ? old[i] * momentum + current[i] * (1 - momentum) : current[i];
    }
    context.commit(result, output);
  }
}

template <class T>
void normalize(KernelContext& context, Statistics statistics) {
  const AroundAxis shape = features_of(context);
  const double epsilon = context.attributes.real("epsilon", 1e-5F);
  const auto* scale = context.read<double>(kScale);
  const auto* bias = context.read<double>(kBias);
  auto* factors = context.scratch<double>(shape.length);
  for (int64_t feature = 0; feature < shape.length; ++feature) {
    factors[feature] = scale[feature] / std::sqrt(statistics.variance[feature] + epsilon);
  }
  const T* input = context.read<T>(kData);
  T* output = context.stage<T>();
  context.pool.run_ranges(shape.outer * shape.length, shape.inner, [&](Range planes, int) {
    int64_t feature = planes.begin % shape.length;
    for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
      const double mean = statistics.mean[feature];
      const double factor = factors[feature];
      const double shift = bias[feature];
      for (int64_t i = plane * shape.inner; i < (plane + 1) * shape.inner; ++i) {
        output[i] = static_cast<T>((input[i] - mean) * factor + shift);
      }
      feature = feature + 1 < shape.length ? feature + 1 : 0;
    }
  });
  context.commit(output);
}

void run_batch_norm(KernelContext& context) {
  const Statistics given{context.read<double>(kMean), context.read<double>(kVariance)};
  const Statistics used = context.attributes.flag("training_mode") ? measure_batch(context) : given;
  write_statistics(context, given, used);
  if (context.output().size() > 0) {
    with_float_type(context.input(kData).dtype, [&]<class T>(T) { normalize<T>(context, used); });
  }
}

constexpr auto kOps = std::to_array<OpDef>({
    {"BatchNormalization", {5, 5}, infer_batch_norm, run_channel_norm<run_batch_norm>},
    {kGeneralBatchNormOp, {5, 5, 5}, infer_batch_norm, run_batch_norm, kAnyRank},
});

}  // namespace

std::span<const OpDef> batch_norm_ops() { return kOps; }

}  // namespace tiercel
