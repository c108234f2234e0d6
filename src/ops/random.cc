// Operators that draw random numbers: the Random family, Bernoulli, Multinomial, and Dropout that
// may be in training mode.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/op_def.h"
#include "ops/random_stream.h"

namespace tiercel {
namespace {

/// Seeds are floats as a rule. Those that are not whole must still differ from each other.
uint32_t seed_bits(float seed) {
  const bool is_whole = seed >= 0 && seed < 0x1p32F && seed == std::trunc(seed);
  return is_whole ? static_cast<uint32_t>(seed) : std::bit_cast<uint32_t>(seed);
}

Prepared prepare_stream(Attributes& attributes) {
  const auto* seed = attributes.find<float>("seed");
  return std::make_shared<RandomStream>(seed != nullptr ? std::optional(seed_bits(*seed))
                                                        : std::nullopt);
}

Prepared prepare_dropout(Attributes& attributes) {
  const auto* seed = attributes.find<int64_t>("seed");
  return std::make_shared<RandomStream>(
      seed != nullptr ? std::optional(static_cast<uint32_t>(*seed ^ (*seed >> 32))) : std::nullopt);
}

/// One number from 0 up to 1 for each element of the output.
std::span<double> draw_uniform(KernelContext& context) {
  const int64_t count = context.output().size();
  const std::span values(context.scratch<double>(count), count);
  context.attributes.prepared<RandomStream>().fill_uniform(values);
  return values;
}

DType output_dtype(const ShapeContext& context, DType fallback) {
  return static_cast<DType>(context.attributes.integer("dtype", static_cast<int64_t>(fallback)));
}

void infer_random(ShapeContext& context) {
  const bool is_like = context.has(0);
  const DType dtype = output_dtype(context, is_like ? context.dtype(0) : DType::kFloat32);
  require(is_float(dtype), "expected a dtype of floats, found {}", dtype);
  if (is_like) {
    context.output() = Type::tensor(dtype, context.type(0).shape);
  } else {
    context.output() = Type::tensor(dtype, Dims::from(context.attributes.get<Integers>("shape")));
  }
}

void run_normal(KernelContext& context) {
  const double mean = context.attributes.real("mean", 0);
  const double scale = context.attributes.real("scale", 1);
  const std::span values(context.stage<double>(), context.output().size());
  context.attributes.prepared<RandomStream>().fill_normal(values);
  for (double& value : values) {
    value = value * scale + mean;
  }
  context.commit(values.data());
}

/// A number so near below `high` that it is just not rounded up to it as a `dtype`.
double just_below(double high, double low, DType dtype) {
  // NOLINTNEXTLINE(bugprone-float-loop-counter): doubling is exact.
  for (double gap = (high - low) * 0x1p-53; gap > 0 && gap < high - low; gap *= 2) {
    const double value = high - gap;
    uint64_t rounded = 0;
    convert(DType::kFloat64, &value, dtype, &rounded, 1);
    if (element_as<double>(dtype, &rounded) < high) {
      return value;
    }
  }
  return low < high ? low : std::numeric_limits<double>::infinity();
}

void run_uniform(KernelContext& context) {
  const double low = context.attributes.real("low", 0);
  const double high = context.attributes.real("high", 1);
  const double highest = just_below(high, low, context.output().dtype);
  const std::span values = draw_uniform(context);
  for (double& value : values) {
    value = std::min(value * (high - low) + low, highest);
  }
  context.commit(values.data());
}

void infer_bernoulli(ShapeContext& context) {
  context.require_float(0);
  const DType dtype = output_dtype(context, context.dtype(0));
  require(is_float(dtype) || dtype == DType::kBool || (is_integer(dtype) && !is_packed(dtype)),
          "expected a dtype of floats, integers or bool, found {}", dtype);
  context.output() = Type::tensor(dtype, context.type(0).shape);
}

void run_bernoulli(KernelContext& context) {
  const auto* chances = context.read<double>(0);
  const std::span values = draw_uniform(context);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<double>(values[i] < chances[i]);
  }
  context.commit(values.data());
}

void infer_multinomial(ShapeContext& context) {
  const DType dtype = output_dtype(context, DType::kInt32);
  require(dtype == DType::kInt32 || dtype == DType::kInt64,
          "expected the dtype int32 or int64, found {}", dtype);
  context.output().dtype = dtype;
  context.require_float(0);
  const int64_t samples = context.attributes.integer("sample_size", 1);
  require(samples >= 0, "expected a sample_size of 0 or more, found {}", samples);
  const std::optional<Dims>& shape = context.type(0).shape;
  require(!shape || (shape->size() == 2 && may_be_at_least(shape->back(), 1)),
          "expected a matrix with at least one class, found {}", context.type(0));
  context.output().shape = Dims{shape ? (*shape)[0] : context.late(), samples};
}

/// Turns logarithms of chances into the running sum of the chances, which ends at 1 or more.
void accumulate_chances(std::span<double> row) {
  const double highest = *std::max_element(row.begin(), row.end());
  double total = 0;
  for (double& value : row) {
    require(!std::isnan(value), "expected logarithms of probabilities, found NaN");
    total += value == highest ? 1 : std::exp(value - highest);
    value = total;
  }
  require(highest > -std::numeric_limits<double>::infinity(),
          "expected a class that is possible, found only probabilities of 0");
}

void run_multinomial(KernelContext& context) {
  const Operand& input = context.input(0);
  const int64_t classes = input.shape[1];
  const int64_t samples = context.output().shape[1];
  const std::span draws = draw_uniform(context);
  auto* chances = context.scratch<double>(input.size());
  auto* result = context.stage<int64_t>();
  context.pool.run_ranges(input.shape[0], 16 * (classes + samples), [&](Range range, int) {
    for (int64_t member = range.begin; member < range.end; ++member) {
      const std::span row(chances + member * classes, classes);
      convert(input.dtype, input.at(member * classes), DType::kFloat64, row.data(), classes);
      accumulate_chances(row);
      for (int64_t i = member * samples; i < (member + 1) * samples; ++i) {
        result[i] =
            std::upper_bound(row.begin(), row.end() - 1, draws[i] * row.back()) - row.begin();
      }
    }
  });
  context.commit(result);
}

void infer_dropout(ShapeContext& context) {
  context.output().shape = context.type(0).shape;
  if (context.output_count() > 1) {
    context.output(1) = Type::tensor(DType::kBool, context.type(0).shape);
  }
  context.require_one_element(1);
  context.require_one_element(2);
}

void run_dropout(KernelContext& context) {
  const Operand& input = context.input(0);
  const int64_t count = input.size();
  const bool trains = context.has(2) && context.values<int64_t>(2)[0] != 0;
  const double ratio = context.has(1) ? context.values<double>(1)[0] : 0.5;
  require(!trains || (ratio >= 0 && ratio < 1), "expected a ratio from 0 to below 1, found {}",
          ratio);
  bool* mask =
      context.outputs.size() > 1 ? context.output(1).as<bool>() : context.scratch<bool>(count);
  if (!trains || ratio == 0) {
    context.output().copy_from(input);
    std::fill_n(mask, count, true);
    return;
  }
  const double scale = 1 / (1 - ratio);
  const auto* values = context.read<double>(0);
  const std::span result = draw_uniform(context);
  for (int64_t i = 0; i < count; ++i) {
    mask[i] = result[i] >= ratio;
    result[i] = values[i] * static_cast<double>(mask[i]) * scale;
  }
  context.commit(result.data());
}

constexpr uint32_t kTraits = kImpure | kAnyRank;

/// Types are exact, because the output's may follow the input's.
constexpr OpDef random(std::string_view name, int inputs, ShapeRule infer, KernelFunction run) {
  return {name,      {inputs, inputs}, infer, run, kTraits | kExactTypes | kAnyElements,
          kAnyCount, prepare_stream};
}

constexpr auto kOps = std::to_array<OpDef>({
    random("Bernoulli", 1, infer_bernoulli, run_bernoulli),
    random("Multinomial", 1, infer_multinomial, run_multinomial),
    random("RandomNormal", 0, infer_random, run_normal),
    random("RandomNormalLike", 1, infer_random, run_normal),
    random("RandomUniform", 0, infer_random, run_uniform),
    random("RandomUniformLike", 1, infer_random, run_uniform),
    {"Dropout", {1, 3, 2}, infer_dropout, run_dropout, kTraits, 1, prepare_dropout},
});

}  // namespace

std::span<const OpDef> random_ops() { return kOps; }

}  // namespace tiercel
