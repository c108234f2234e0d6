// Operators that pick, join, fill in and scale the columns of numeric features.
#include <cmath>
#include <numeric>

#include "ops/axis_map.h"
#include "ops/lookup.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_extractor(ShapeContext& context) {
  context.require_index_type(1);
  context.require_rank_at_least(0, 1);
  // A vector is taken as a matrix of one row.
  Dims shape = context.shape(0).size() == 1 ? Dims{1, 1} : context.shape(0);
  shape.back() = product(context.shape(1));
  context.output().shape = shape;
}

void run_extractor(KernelContext& context) {
  const Operand& data = context.input(0);
  const size_t axis = data.shape.size() - 1;
  const int64_t length = data.shape[axis];
  const int64_t count = context.input(1).size();
  const auto* indices = context.read<int64_t>(1);
  auto* positions = context.scratch<int64_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    // skl2onnx's radius neighbours pad their lists with -1.
    require(indices[i] >= -length && indices[i] < length,
            "expected an index from {} to {}, found {}", -length, length - 1, indices[i]);
    positions[i] = indices[i] < 0 ? indices[i] + length : indices[i];
  }
  gather_slices(context.pool,
                {axis, around_axis(data.shape, axis), count, data.data, context.output().data},
                data.dtype, positions);
}

void infer_vectorizer(ShapeContext& context) {
  const std::span<const int64_t> widths = context.attributes.integers("inputdimensions");
  require(widths.empty() || widths.size() == context.input_count(),
          "expected 'inputdimensions' to have {} entries, found {}", context.input_count(),
          widths.size());
  context.output() = Type::tensor(DType::kFloat32);
  Dim rows;
  Dim columns;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (!context.type(i).shape) {
      return;
    }
    context.require_rank_at_least(i, 1);
    const Dims& shape = context.shape(i);
    const Dim own_rows = shape.size() == 1 ? 1 : shape[0];
    require(i == 0 || may_equal(rows, own_rows), "expected input {} to have {} rows, found {}", i,
            rows, shape);
    rows = i == 0 ? own_rows : rows;
    const Dim width =
        widths.empty() ? product(shape.slice(shape.size() == 1 ? 0 : 1, shape.size())) : widths[i];
    require(may_be_at_least(width, 0), "expected a width of 0 or more, found {}", width);
    columns = columns + width;
  }
  context.output().shape = Dims{rows, columns};
}

/// An input that is wider than its declared width is cut, and a narrower one padded with zeros.
void run_vectorizer(KernelContext& context) {
  const std::span<const int64_t> widths = context.attributes.integers("inputdimensions");
  const Operand& output = context.output();
  const int64_t rows = output.shape[0];
  int64_t first_column = 0;
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const auto* features = context.read<float>(i);
    const int64_t own_width = context.input(i).size() / rows;
    const int64_t width = widths.empty() ? own_width : widths[i];
    const int64_t kept = std::min(width, own_width);
    context.pool.run_ranges(rows, width, [&](Range range, int) {
      for (int64_t row = range.begin; row < range.end; ++row) {
        float* target = output.as<float>() + row * output.shape[1] + first_column;
        std::fill_n(std::copy_n(features + row * own_width, kept, target), width - kept, 0.0F);
      }
    });
    first_column += width;
  }
}

/// A list of parameters must have one entry for all features, or one for each.
void require_per_feature(const ShapeContext& context, std::string_view name, int64_t count) {
  if (context.type(0).shape && count != 1) {
    const Dims& shape = context.shape(0);
    const Dim features = shape.empty() ? 1 : shape.back();
    require(may_equal(features, count),
            "expected the attribute '{}' to have 1 or {} entries, found {}", name, features, count);
  }
}

/// A parameter of each feature, or one of all.
template <class T>
struct PerFeature {
  explicit PerFeature(std::span<const T> values)
      : values(values.data()), step(values.size() == 1 ? 0 : 1) {}
  T operator[](int64_t feature) const { return values[feature * step]; }

  const T* values;
  int64_t step;
};

/// Calls `visit(input, output, width)` for each run of the last axis, as elements of type T.
template <class T, class Visit>
void for_each_row(KernelContext& context, const Visit& visit) {
  const Operand& operand = context.input(0);
  const int64_t width = operand.shape.empty() ? 1 : operand.shape.back();
  const T* input = context.read<T>(0);
  T* output = context.stage<T>();
  context.pool.run_ranges(operand.size() / width, width, [&](Range rows, int) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      visit(input + row * width, output + row * width, width);
    }
  });
  context.commit(output);
}

/// Sets each element to `map(element, feature)`.
template <class T, class Map>
void map_features(KernelContext& context, const Map& map) {
  for_each_row<T>(context, [&](const T* input, T* output, int64_t width) {
    for (int64_t feature = 0; feature < width; ++feature) {
      output[feature] = map(input[feature], feature);
    }
  });
}

void infer_binarizer(ShapeContext& context) { context.output().shape = context.shape(0); }

void run_binarizer(KernelContext& context) {
  const float threshold = context.attributes.real("threshold", 0);
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    map_features<T>(context, [=](T x, int64_t) { return x > threshold ? T{1} : T{0}; });
  });
}

void infer_imputer(ShapeContext& context) {
  const bool has_floats = is_float(context.dtype(0));
  const std::string_view name = has_floats ? "imputed_value_floats" : "imputed_value_int64s";
  const int64_t count = has_floats ? std::ssize(context.attributes.reals(name))
                                   : std::ssize(context.attributes.integers(name));
  require(count > 0, "expected the attribute '{}' for an input of {}", name, context.dtype(0));
  require_per_feature(context, name, count);
  context.output().shape = context.shape(0);
}

void run_imputer(KernelContext& context) {
  const Attributes& attributes = context.attributes;
  if (!is_float(context.input(0).dtype)) {
    const PerFeature imputed(attributes.integers("imputed_value_int64s"));
    const int64_t replaced = attributes.integer("replaced_value_int64", 0);
    map_features<int64_t>(
        context, [=](int64_t x, int64_t feature) { return x == replaced ? imputed[feature] : x; });
    return;
  }
  const PerFeature imputed(attributes.reals("imputed_value_floats"));
  const float replaced = attributes.real("replaced_value_float", 0);
  const bool replaces_nan = std::isnan(replaced);
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    map_features<T>(context, [=](T x, int64_t feature) {
      return (replaces_nan ? std::isnan(x) : x == replaced) ? imputed[feature] : x;
    });
  });
}

/// The list `name`, or one entry that changes nothing.
std::span<const float> reals_or(const Attributes& attributes, std::string_view name,
                                const float& neutral) {
  const std::span<const float> given = attributes.reals(name);
  return given.empty() ? std::span(&neutral, 1) : given;
}

constexpr float kNoOffset = 0;
constexpr float kNoScale = 1;

void infer_scaler(ShapeContext& context) {
  require_per_feature(context, "offset",
                      std::ssize(reals_or(context.attributes, "offset", kNoOffset)));
  require_per_feature(context, "scale",
                      std::ssize(reals_or(context.attributes, "scale", kNoScale)));
  context.output() = Type::tensor(DType::kFloat32, context.type(0).shape);
}

void run_scaler(KernelContext& context) {
  const PerFeature offset(reals_or(context.attributes, "offset", kNoOffset));
  const PerFeature scale(reals_or(context.attributes, "scale", kNoScale));
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    map_features<T>(context,
                    [=](T x, int64_t feature) { return (x - offset[feature]) * scale[feature]; });
  });
}

enum class Norm { kMax, kL1, kL2 };

Norm norm_of(const Attributes& attributes) {
  return static_cast<Norm>(attributes.choice("norm", {"MAX", "L1", "L2"}));
}

void infer_normalizer(ShapeContext& context) {
  norm_of(context.attributes);
  if (context.type(0).shape) {
    context.require_rank_at_least(0, 1);
  }
  context.output() = Type::tensor(DType::kFloat32, context.type(0).shape);
}

template <class T>
double divisor_of(Norm norm, const T* row, int64_t width) {
  if (norm == Norm::kMax) {
    return *std::max_element(row, row + width);
  }
  if (norm == Norm::kL1) {
    return std::transform_reduce(row, row + width, 0.0, std::plus(),
                                 [](double x) { return std::abs(x); });
  }
  return std::sqrt(
      std::transform_reduce(row, row + width, 0.0, std::plus(), [](double x) { return x * x; }));
}

void run_normalizer(KernelContext& context) {
  const Norm norm = norm_of(context.attributes);
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    for_each_row<T>(context, [&](const T* input, T* output, int64_t width) {
      const auto found = static_cast<T>(divisor_of(norm, input, width));
      const T divisor = found == 0 ? 1 : found;
      std::transform(input, input + width, output, [=](T x) { return x / divisor; });
    });
  });
}

/// For operators whose output is float32 whatever the input is.
constexpr uint32_t kToFloat = kAnyRank | kExactTypes;

constexpr auto kOps = std::to_array<OpDef>({
    {"ai.onnx.ml.ArrayFeatureExtractor", {2, 2}, infer_extractor, run_extractor, kAnyElements},
    {"ai.onnx.ml.Binarizer", {1, 1}, infer_binarizer, run_binarizer},
    {"ai.onnx.ml.FeatureVectorizer", {1, kAnyCount}, infer_vectorizer, run_vectorizer, kToFloat},
    {"ai.onnx.ml.Imputer", {1, 1}, infer_imputer, run_imputer},
    {"ai.onnx.ml.Normalizer", {1, 1}, infer_normalizer, run_normalizer, kToFloat},
    {"ai.onnx.ml.Scaler", {1, 1}, infer_scaler, run_scaler, kToFloat},
});

}  // namespace

std::span<const OpDef> feature_ops() { return kOps; }

}  // namespace tiercel
