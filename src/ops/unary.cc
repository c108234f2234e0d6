// Elementwise operators of one input: activations and mathematical functions.
#include <cmath>
#include <functional>

#include "ops/activation.h"
#include "ops/elementwise.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

using Kind = ActivationKind;

void infer_like_input(ShapeContext& context) { context.output().shape = context.shape(0); }

void infer_not(ShapeContext& context) {
  context.require_dtype(0, DType::kBool);
  infer_like_input(context);
  if (const std::optional<Dims> flags = context.contents(0); flags && all_numbers(*flags)) {
    Dims& negated = context.output().contents.emplace();
    for (const Dim flag : *flags) {
      negated.push_back(flag == 0 ? 1 : 0);
    }
  }
}

void infer_float_test(ShapeContext& context) {
  context.output() = Type::tensor(DType::kBool, context.type(0).shape);
  if (!is_minifloat(context.dtype(0))) {
    context.require_float(0);
  }
}

/// Formulas of several steps are computed in double, and so are as good as correctly rounded.
void map_reals(KernelContext& context, FunctionRef<double(double)> function) {
  map_elements<double, 1>(context, function);
}

template <double (*kFunction)(double)>
void run_real(KernelContext& context) {
  map_reals(context, [](double x) { return kFunction(x); });
}

/// For a generic function that is accurate to the last bit or so in float too, and quicker there.
template <auto kFunction>
void run_float(KernelContext& context) {
  with_float_type(context.input(0).dtype,
                  [&]<class T>(T) { map_elements<T, 1>(context, kFunction); });
}

constexpr auto kCeil = [](auto x) { return std::ceil(x); };
constexpr auto kCos = [](auto x) { return std::cos(x); };
constexpr auto kFloor = [](auto x) { return std::floor(x); };
constexpr auto kLog = [](auto x) { return std::log(x); };
constexpr auto kReciprocal = [](auto x) { return 1 / x; };
constexpr auto kRound = [](auto x) { return std::nearbyint(x); };
constexpr auto kSin = [](auto x) { return std::sin(x); };
constexpr auto kSoftsign = [](auto x) { return x / (1 + std::fabs(x)); };
constexpr auto kSqrt = [](auto x) { return std::sqrt(x); };

template <class Function>
void run_number(KernelContext& context) {
  map_numbers<1>(context, context.input(0).dtype, Function{});
}

struct Negate {
  template <class T>
  T operator()(T x) const {
    return static_cast<T>(-static_cast<Wrapping<T>>(x));
  }
};

struct Magnitude {
  template <class T>
  T operator()(T x) const {
    if constexpr (std::is_floating_point_v<T>) {
      return std::fabs(x);
    } else {
      return x > 0 ? x : Negate{}(x);
    }
  }
};

struct Sign {
  template <class T>
  T operator()(T x) const {
    return x > 0 ? T{1} : (x == 0 || x != x ? x : static_cast<T>(-1));
  }
};

struct Rectify {
  template <class T>
  T operator()(T x) const {
    return larger(x, T{0});
  }
};

void run_not(KernelContext& context) {
  run_elementwise(context, DType::kBool, DType::kBool,
                  [](const void* const* inputs, void* output, int64_t count) {
                    const auto* flags = static_cast<const uint8_t*>(inputs[0]);
                    std::transform(flags, flags + count, static_cast<uint8_t*>(output),
                                   std::logical_not<>{});
                  });
}

double softplus(double x) { return larger(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }

void run_is_nan(KernelContext& context) {
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    map_elements<T, 1>(context, [](T x) { return std::isnan(x); });
  });
}

void run_is_inf(KernelContext& context) {
  const bool negative = context.attributes.flag("detect_negative", true);
  const bool positive = context.attributes.flag("detect_positive", true);
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    map_elements<T, 1>(context,
                       [=](T x) { return std::isinf(x) && (x > 0 ? positive : negative); });
  });
}

/// An integer result is the exact one cut toward zero, even where a double could not hold it.
template <class T>
T shifted(T x, double offset) {
  const double sum = static_cast<double>(x) + offset;
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(sum);
  } else {
    const double step = sum < 0 ? std::ceil(offset) : std::floor(offset);
    return static_cast<T>(static_cast<uint64_t>(x) + element_as<int64_t>(DType::kFloat64, &step));
  }
}

void run_shrink(KernelContext& context) {
  const double bias = context.attributes.real("bias", 0);
  const double threshold = context.attributes.real("lambd", 0.5);
  map_numbers<1>(context, context.input(0).dtype, [=]<class T>(T x) {
    if (static_cast<double>(x) < -threshold) {
      return shifted(x, bias);
    }
    return static_cast<double>(x) > threshold ? shifted(x, -bias) : T{0};
  });
}

void run_thresholded_relu(KernelContext& context) {
  const float alpha = context.attributes.real("alpha", 1);
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    map_elements<T, 1>(context, [=](T x) { return x > alpha ? x : T{0}; });
  });
}

void run_celu(KernelContext& context) {
  const double alpha = context.attributes.real("alpha", 1);
  map_reals(context, [&](double x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
}

void map_activation(KernelContext& context, const Activation& activation) {
  map_reals(context, [&](double x) { return activate(activation, x); });
}

void run_selu(KernelContext& context) {
  map_activation(context, *named_activation("Selu", context.attributes));
}

void run_gelu(KernelContext& context) {
  map_activation(context, *named_activation("Gelu", context.attributes));
}

template <Kind kKind>
void run_activation(KernelContext& context) {
  map_activation(context, read_activation(kKind, context.attributes));
}

constexpr OpDef real(std::string_view name, KernelFunction run) {
  return {name, {1, 1}, infer_like_float_input, run, kElementwise};
}

constexpr OpDef number(std::string_view name, KernelFunction run) {
  return {name, {1, 1}, infer_like_input, run, kElementwise};
}

constexpr auto kOps = std::to_array<OpDef>({
    number("Abs", run_number<Magnitude>),
    number("Erf", run_real<std::erf>),
    number("Neg", run_number<Negate>),
    number("Relu", run_number<Rectify>),
    number("Shrink", run_shrink),
    number("Sign", run_number<Sign>),
    real("Acos", run_real<std::acos>),
    real("Acosh", run_real<std::acosh>),
    real("Asin", run_real<std::asin>),
    real("Asinh", run_real<std::asinh>),
    real("Atan", run_real<std::atan>),
    real("Atanh", run_real<std::atanh>),
    real("Ceil", run_float<kCeil>),
    real("Celu", run_celu),
    real("Cos", run_float<kCos>),
    real("Cosh", run_real<std::cosh>),
    real("Elu", run_activation<Kind::kElu>),
    real("Exp", run_activation<Kind::kExp>),
    real("Expm1", run_real<std::expm1>),
    real("Floor", run_float<kFloor>),
    real("Gelu", run_gelu),
    real("HardSigmoid", run_activation<Kind::kHardSigmoid>),
    real("HardSwish", run_activation<Kind::kHardSwish>),
    real("LeakyRelu", run_activation<Kind::kLeakyRelu>),
    real("Log", run_float<kLog>),
    real("Log1p", run_real<std::log1p>),
    real("Mish", run_activation<Kind::kMish>),
    real("Reciprocal", run_float<kReciprocal>),
    real("Round", run_float<kRound>),
    real("Selu", run_selu),
    real("Sigmoid", run_activation<Kind::kSigmoid>),
    real("Sin", run_float<kSin>),
    real("Sinh", run_real<std::sinh>),
    real("Softplus", run_real<softplus>),
    real("Softsign", run_float<kSoftsign>),
    real("Sqrt", run_float<kSqrt>),
    real("Swish", run_activation<Kind::kSwish>),
    real("Tan", run_real<std::tan>),
    real("Tanh", run_activation<Kind::kTanh>),
    real("ThresholdedRelu", run_thresholded_relu),
    {"IsInf", {1, 1}, infer_float_test, run_is_inf, kElementwise | kAnyRank | kExactTypes},
    {"IsNaN", {1, 1}, infer_float_test, run_is_nan, kElementwise | kAnyRank},
    {"Not", {1, 1}, infer_not, run_not, kElementwise},
});

}  // namespace

std::span<const OpDef> unary_ops() { return kOps; }

}  // namespace tiercel
