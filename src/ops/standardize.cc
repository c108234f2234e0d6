// Norms that take the statistics of their own input: layer, RMS, group, instance and mean-variance.
// Statistics are at least as precise as any stash_type asks for.
#include <cmath>

#include "ops/loop_nest.h"
#include "ops/moments.h"
#include "ops/norms.h"
#include "ops/op_def.h"
#include "ops/shape_checks.h"

namespace tiercel {
namespace {

double epsilon_of(const KernelContext& context) {
  return context.attributes.real("epsilon", 1e-5F);
}

/// Import casts the statistics from float32 to the stash_type.
void infer_layer_norm(ShapeContext& context) {
  for (size_t input = 0; input < context.input_count(); ++input) {
    if (context.has(input)) {
      context.require_float(input);
    }
  }
  for (size_t output = 1; output < context.output_count(); ++output) {
    context.output(output).dtype = DType::kFloat32;
  }
  if (!context.type(0).shape) {
    return;
  }
  const Dims shape = context.has(kNormAddend)
                         ? broadcast_shapes(context.shape(0), context.shape(kNormAddend))
                         : context.shape(0);
  for (size_t input = 1; input < context.input_count(); ++input) {
    if (context.has(input) && context.type(input).shape) {
      require(may_broadcast_to(context.shape(input), shape),
              "expected input {} to broadcast to {}, found {}", input, shape, context.shape(input));
    }
  }
  const size_t axis = normalize_axis(context.attributes.integer("axis", -1), shape.size());
  Dims reduced = Dims::from(shape.slice(0, axis));
  reduced.resize(shape.size(), 1);
  for (size_t output = 0; output < context.output_count(); ++output) {
    context.output(output).shape = output == 0 ? shape : reduced;
  }
}

void infer_rms_norm(ShapeContext& context) {
  infer_layer_norm(context);
  context.output().dtype = context.dtype(1);
}

/// A scale or a bias, as rows like those of the input. Most have one row for all.
template <class T>
struct ParameterRows {
  const T* data = nullptr;
  int64_t stride = 0;

  ParameterRows(KernelContext& context, size_t input, size_t axis) : data(context.read<T>(input)) {
    if (data == nullptr || context.output().size() == 0) {
      return;
    }
    Sizes shape = context.output().shape;
    const Sizes strides = context.input(input).broadcast_strides(shape.size());
    if (std::all_of(strides.begin(), strides.begin() + axis,
                    [](int64_t step) { return step == 0; })) {
      std::fill_n(shape.begin(), axis, 1);
    } else {
      stride = element_count(shape.slice(axis, shape.size()));
    }
    if (element_count(shape) != context.input(input).size()) {
      T* expanded = context.scratch<T>(element_count(shape));
      copy_strided(context.pool, dtype_of<T>(), shape, {const_cast<T*>(data), strides},
                   {expanded, dense_strides(shape)});
      data = expanded;
    }
  }

  const T* row(int64_t index) const { return data != nullptr ? data + index * stride : nullptr; }
};

template <class T>
struct ScaledRow {
  const T* input;
  const T* scale;
  const T* bias;  ///< May be null.
  T* output;
  int64_t length;
};

template <class T>
void write_row(const ScaledRow<T> row, const Moments<T> moments, T factor) {
  const auto scaled = [=](T x, T scale) { return moments.deviation(x) * factor * scale; };
  if (row.bias == nullptr) {
    std::transform(row.input, row.input + row.length, row.scale, row.output, scaled);
    return;
  }
  for (int64_t i = 0; i < row.length; ++i) {
    row.output[i] = scaled(row.input[i], row.scale[i]) + row.bias[i];
  }
}

template <class T>
const T* input_with_addend(KernelContext& context) {
  if (!context.has(kNormAddend)) {
    return context.read<T>(kNormInput);
  }
  // From axis 0 on, one row is the whole output.
  const ParameterRows<T> input(context, kNormInput, 0);
  const ParameterRows<T> addend(context, kNormAddend, 0);
  const int64_t count = context.output().size();
  T* sums = context.scratch<T>(count);
  std::transform(input.data, input.data + count, addend.data, sums, std::plus<>());
  return sums;
}

template <class T>
void normalize_rows(KernelContext& context, bool subtracts_mean) {
  const Sizes& shape = context.output().shape;
  const size_t axis = normalize_axis(context.attributes.integer("axis", -1), shape.size());
  const int64_t length = element_count(shape.slice(axis, shape.size()));
  const double epsilon = epsilon_of(context);
  const T* input = input_with_addend<T>(context);
  const ParameterRows<T> scale(context, kNormScale, axis);
  const ParameterRows<T> bias(context, kNormBias, axis);
  T* output = context.stage<T>();
  context.pool.run_ranges(element_count(shape.slice(0, axis)), 2 * length, [&](Range rows, int) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* x = input + row * length;
      const Moments<T> moments = subtracts_mean
                                     ? moments_of(x, length)
                                     : Moments<T>{.variance = mean_square<T>(x, length, {})};
      const double factor = 1 / std::sqrt(moments.variance + epsilon);
      write_row<T>({x, scale.row(row), bias.row(row), output + row * length, length}, moments,
                   static_cast<T>(factor));
      for (size_t index = 1; index < context.outputs.size(); ++index) {
        context.output(index).as<float>()[row] =
            static_cast<float>(index == 1 ? moments.mean() : factor);
      }
    }
  });
  context.commit(output);
}

template <bool kSubtractsMean>
void run_layer_norm(KernelContext& context) {
  const bool is_wide =
      context.input(0).dtype == DType::kFloat64 || context.output().dtype == DType::kFloat64;
  is_wide ? normalize_rows<double>(context, kSubtractsMean)
          : normalize_rows<float>(context, kSubtractsMean);
}

void infer_instance_norm(ShapeContext& context) {
  infer_like_float_input(context);
  context.require_rank_at_least(0, 2);
  context.require_shape(1, {channels_of_norm(context)});
  context.require_shape(2, {channels_of_norm(context)});
}

/// Opset 18 has a scale and a bias for each group, and opset 21 for each channel. Their size tells.
void infer_group_norm(ShapeContext& context) {
  infer_like_float_input(context);
  context.require_rank_at_least(0, 2);
  const Dim channels = channels_of_norm(context);
  divide_by_attribute(context, channels, "num_groups");
  const Dim groups = context.attributes.get<int64_t>("num_groups");
  const Dim count = shape_of_rank(context, 1, 1)[0];
  require(may_equal(count, channels) || may_equal(count, groups),
          "expected a scale for each of {} channels or {} groups, found {}", channels, groups,
          count);
  context.require_shape(2, {count});
}

/// output = deviation * factor + shift.
template <class T>
void write_plane(const T* input, int64_t count, const Moments<T> moments, std::array<T, 2> affine,
                 T* output) {
  const auto [factor, shift] = affine;
  for (int64_t i = 0; i < count; ++i) {
    output[i] = moments.deviation(input[i]) * factor + shift;
  }
}

template <class T>
void normalize_groups(KernelContext& context, int64_t groups) {
  const int64_t count = context.input(0).shape[0] * groups;
  const int64_t length = context.input(0).size() / count;
  const int64_t planes = context.input(1).size() / groups;
  const int64_t plane_size = length / planes;
  const double epsilon = epsilon_of(context);
  const T* input = context.read<T>(0);
  const T* scale = context.read<T>(1);
  const T* bias = context.read<T>(2);
  T* output = context.stage<T>();
  context.pool.run_ranges(count, 2 * length, [&](Range range, int) {
    for (int64_t group = range.begin; group < range.end; ++group) {
      const Moments<T> moments = moments_of(input + group * length, length);
      const double factor = 1 / std::sqrt(moments.variance + epsilon);
      for (int64_t plane = 0; plane < planes; ++plane) {
        const int64_t index = group % groups * planes + plane;
        const int64_t first = group * length + plane * plane_size;
        write_plane<T>(input + first, plane_size, moments,
                       {static_cast<T>(factor * scale[index]), bias[index]}, output + first);
      }
    }
  });
  context.commit(output);
}

template <bool kEachChannel>
void run_group_norm(KernelContext& context) {
  const int64_t groups =
      kEachChannel ? context.input(0).shape[1] : context.attributes.get<int64_t>("num_groups");
  with_float_type(context.input(0).dtype,
                  [&]<class T>(T) { normalize_groups<T>(context, groups); });
}

/// Before opset 9 there was `across_channels` in place of `axes`.
Sizes standardized_axes(const Attributes& attributes, size_t rank) {
  if (attributes.has("axes")) {
    const std::span<const int64_t> given = attributes.integers("axes");
    return given.empty() ? all_axes(rank) : normalize_axes(given, rank);
  }
  Sizes axes;
  for (const int64_t axis : all_axes(std::min<size_t>(rank, 4))) {
    if (axis != 1 || attributes.flag("across_channels")) {
      axes.push_back(axis);
    }
  }
  return axes;
}

void infer_mean_variance_norm(ShapeContext& context) {
  infer_like_float_input(context);
  standardized_axes(context.attributes, context.shape(0).size());
}

/// Works on a copy that has the standardized axes last.
template <class T>
void normalize_over_axes(KernelContext& context) {
  // ONNX adds it to the deviation, not to the variance.
  const double epsilon = context.attributes.real("epsilon", 1e-9F);
  const Sizes& shape = context.input(0).shape;
  const Sizes axes = standardized_axes(context.attributes, shape.size());
  const bool scales = context.attributes.flag("normalize_variance", true);
  Sizes strides(shape.size());
  int64_t size = 1;
  int64_t length = 1;
  for (const bool is_standardized : {true, false}) {
    length = size;
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (contains(axes, axis) == is_standardized) {
        strides[axis] = std::exchange(size, size * shape[axis]);
      }
    }
  }
  T* rows = context.scratch<T>(size);
  T* output = context.stage<T>();
  copy_strided(context.pool, dtype_of<T>(), shape,
               {const_cast<T*>(context.read<T>(0)), dense_strides(shape)}, {rows, strides});
  context.pool.run_ranges(size / length, 2 * length, [&](Range range, int) {
    for (T* row = rows + range.begin * length; row < rows + range.end * length; row += length) {
      const Moments<T> moments = moments_of(row, length);
      const double factor = scales ? 1 / (std::sqrt(moments.variance) + epsilon) : 1;
      write_plane<T>(row, length, moments, {static_cast<T>(factor), 0}, row);
    }
  });
  copy_strided(context.pool, dtype_of<T>(), shape, {rows, strides}, {output, dense_strides(shape)});
  context.commit(output);
}

void run_mean_variance_norm(KernelContext& context) {
  with_float_type(context.input(0).dtype, [&]<class T>(T) { normalize_over_axes<T>(context); });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"GroupNormalization", {3, 3}, infer_group_norm, run_channel_norm<run_group_norm<false>>},
    {"InstanceNormalization", {3, 3}, infer_instance_norm, run_channel_norm<run_group_norm<true>>},
    {"LayerNormalization", {2, 3, 3}, infer_layer_norm, run_layer_norm<true>, kAnyRank},
    {"MeanVarianceNormalization", {1, 1}, infer_mean_variance_norm, run_mean_variance_norm},
    {"RMSNormalization", {2, 2}, infer_rms_norm, run_layer_norm<false>, kAnyRank},
});

}  // namespace

std::span<const OpDef> standardize_ops() { return kOps; }

}  // namespace tiercel
