// Elementwise operators that broadcast two or three inputs: arithmetic, comparisons and Where.
#include <cmath>
#include <functional>

#include "ops/elementwise.h"
#include "ops/op_def.h"
#include "ops/size_magnitude.h"

namespace tiercel {
namespace {

void infer_broadcast(ShapeContext& context) {
  Dims shape;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (!context.type(i).shape) {
      return;
    }
    shape = broadcast_shapes(shape, context.shape(i));
  }
  context.output().shape = shape;
}

void infer_same_types(ShapeContext& context) {
  for (size_t i = 1; i < context.input_count(); ++i) {
    context.require_like_first(i);
  }
  infer_broadcast(context);
}

void infer_comparison(ShapeContext& context) {
  context.output().dtype = DType::kBool;
  infer_same_types(context);
}

/// Works out the contents of an output of one axis at most, unless `element` declines one.
void follow_contents(ShapeContext& context, FunctionRef<std::optional<Dim>(const Dims&)> element) {
  const std::optional<Dims>& shape = context.output().shape;
  if (!shape || shape->size() > 1 || !all_numbers(*shape)) {
    return;
  }
  SmallVector<Dims, 3> inputs;
  for (size_t i = 0; i < context.input_count(); ++i) {
    const std::optional<Dims> contents = context.contents(i);
    if (!contents) {
      return;
    }
    inputs.push_back(*contents);
  }
  Dims result;
  for (int64_t index = 0; index < product(*shape).number(); ++index) {
    Dims arguments;
    for (const Dims& input : inputs) {
      arguments.push_back(input[input.size() == 1 ? 0 : index]);
    }
    const std::optional<Dim> value = element(arguments);
    if (!value) {
      return;
    }
    result.push_back(*value);
  }
  context.output().contents = result;
}

bool all_modest(const Dims& operands, DType dtype) {
  return std::all_of(operands.begin(), operands.end(),
                     [&](Dim dim) { return is_modest(dim, dtype); });
}

template <Dim (*kOperation)(Dim, Dim)>
void infer_arithmetic(ShapeContext& context) {
  infer_same_types(context);
  follow_contents(context, [&](const Dims& x) -> std::optional<Dim> {
    if (!all_modest(x, context.dtype(0)) || context.dtype(0) == DType::kBool) {
      return std::nullopt;
    }
    const Dim result = kOperation(x[0], x[1]);
    return is_modest(result, context.dtype(0)) ? std::optional(result) : std::nullopt;
  });
}

void infer_div(ShapeContext& context) {
  infer_same_types(context);
  follow_contents(context, [](const Dims& x) {
    const bool truncation_floors = x[0].is_non_negative() && x[1].number() > 0;
    return truncation_floors ? std::optional(floor_div(x[0], x[1])) : std::nullopt;
  });
}

void infer_mod(ShapeContext& context) {
  infer_same_types(context);
  const bool truncates = context.attributes.flag("fmod");
  follow_contents(context, [&](const Dims& x) -> std::optional<Dim> {
    if (x[1].number() <= 0 || !all_modest(x, context.dtype(0)) ||
        (truncates && !x[0].is_non_negative())) {
      return std::nullopt;
    }
    return x[0] - floor_div(x[0], x[1]) * x[1];
  });
}

void infer_equal(ShapeContext& context) {
  infer_comparison(context);
  follow_contents(context, [](const Dims& x) -> std::optional<Dim> {
    const bool signs_differ = (x[0].number() < 0 && x[1].is_non_negative()) ||
                              (x[1].number() < 0 && x[0].is_non_negative());
    if (x[0] == x[1] || all_numbers(x) || signs_differ) {
      return x[0] == x[1] ? 1 : 0;
    }
    return std::nullopt;
  });
}

void infer_where(ShapeContext& context) {
  context.output().dtype = context.dtype(1);
  context.require_dtype(0, DType::kBool);
  context.require_dtype(2, context.dtype(1));
  infer_broadcast(context);
  follow_contents(context, [](const Dims& x) {
    return x[0].is_number() ? std::optional(x[0] == 0 ? x[2] : x[1]) : std::nullopt;
  });
}

void infer_clip(ShapeContext& context) {
  context.require_one_element(1);
  context.require_one_element(2);
  infer_same_types(context);
}

template <class Function>
void run_binary(KernelContext& context) {
  map_numbers<2>(context, context.input(0).dtype, Function{});
}

template <class Function>
void run_logical(KernelContext& context) {
  // Any byte but 0 in a caller's buffer is true, so it cannot be read as a bool.
  run_elementwise(context, DType::kBool, DType::kBool,
                  [](const void* const* inputs, void* output, int64_t count) {
                    const auto* a = static_cast<const uint8_t*>(inputs[0]);
                    const auto* b = static_cast<const uint8_t*>(inputs[1]);
                    std::transform(a, a + count, b, static_cast<uint8_t*>(output),
                                   [](uint8_t x, uint8_t y) { return Function{}(x != 0, y != 0); });
                  });
}

template <class Operation>
struct Wrapped {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Operation{}(static_cast<Wrapping<T>>(a), static_cast<Wrapping<T>>(b)));
  }
};

struct Divide {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      require(b != 0, "cannot divide the integer {} by zero", a);
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) {
        return Wrapped<std::minus<>>{}(T{0}, a);  // The lowest integer would trap.
      }
    }
    return a / b;
  }
};

/// Has the sign of `a`.
template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0, "cannot divide the integer {} by zero", a);
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;  // The lowest would trap.
  } else {
    return std::fmod(a, b);
  }
}

/// Has the sign of `b`.
template <class T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if (rest == 0) {
    return b > 0 ? T{0} : -T{0};
  }
  return (rest > 0) == (b > 0) ? rest : rest + b;
}

void run_mod(KernelContext& context) {
  const bool truncates = context.attributes.flag("fmod");
  map_numbers<2>(context, context.input(0).dtype, [=]<class T>(T a, T b) {
    return truncates ? truncated_remainder(a, b) : floored_remainder(a, b);
  });
}

void run_max(KernelContext& context) {
  map_numbers<2>(context, context.input(0).dtype, [](auto a, auto b) { return larger(a, b); });
}

void run_min(KernelContext& context) {
  map_numbers<2>(context, context.input(0).dtype, [](auto a, auto b) { return smaller(a, b); });
}

void run_prelu(KernelContext& context) {
  map_numbers<2>(context, context.input(0).dtype, [](auto x, auto slope) {
    return x >= decltype(x){0} ? x : Wrapped<std::multiplies<>>{}(x, slope);
  });
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1U) {
    result *= (rest & 1U) != 0 ? square : 1;
    square *= square;
  }
  return static_cast<int64_t>(result);
}

void run_pow(KernelContext& context) {
  const Operand& exponents = context.input(1);
  const double only =
      exponents.size() == 1 ? element_as<double>(exponents.dtype, exponents.data) : 0;
  if (is_float(context.input(0).dtype) && (only == 2 || only == 3)) {
    // Squares and cubes are common, in norms and in GELU, and far quicker as products.
    with_float_type(context.input(0).dtype, [&]<class T>(T) {
      map_elements<T, 1>(context, [cubes = only == 3](T x) { return x * x * (cubes ? x : 1); });
    });
  } else if (is_float(context.input(0).dtype) || is_float(exponents.dtype)) {
    map_elements<double, 2>(context, [](double a, double b) { return std::pow(a, b); });
  } else {
    map_elements<int64_t, 2>(context, integer_power);
  }
}

void run_clip(KernelContext& context) {
  map_numbers<3>(context, context.input(0).dtype,
                 [](auto x, auto low, auto high) { return smaller(larger(x, low), high); });
}

/// Calls `visit` with the offsets of each element of the output and of the inputs, for elements
/// that are not numbers.
template <class Visit>
void for_each_element(KernelContext& context, const Visit& visit) {
  const LoopNest nest = elementwise_nest(context);
  nest.run(context.pool, 4096, [&](const LoopNest::Block& block) {
    const LoopNest::PerArray steps = nest.column_strides();
    for (int64_t row = 0; row < block.rows; ++row) {
      LoopNest::PerArray at = block.offsets;
      for (size_t array = 0; array < at.size(); ++array) {
        at[array] += row * nest.row_strides()[array];
      }
      for (int64_t i = 0; i < block.columns; ++i) {
        visit(at[0] + i * steps[0], at[1] + i * steps[1], at[2] + i * steps[2],
              at[3] + i * steps[3]);
      }
    }
  });
}

void run_where(KernelContext& context) {
  with_word_type(element_size(context.output().dtype), [&]<class Word>(Word) {
    const auto* condition = context.input(0).as<uint8_t>();
    const Word* a = context.input(1).as<Word>();
    const Word* b = context.input(2).as<Word>();
    Word* result = context.output().as<Word>();
    for_each_element(context, [=](int64_t to, int64_t flag, int64_t left, int64_t right) {
      result[to] = *(condition[flag] != 0 ? a + left : b + right);
    });
  });
}

void run_equal(KernelContext& context) {
  if (context.input(0).dtype != DType::kString) {
    run_binary<std::equal_to<>>(context);
    return;
  }
  for_each_element(context, [&](int64_t to, int64_t left, int64_t right, int64_t) {
    context.output().as<bool>()[to] = context.input(0).as<StringRef>()[left].view() ==
                                      context.input(1).as<StringRef>()[right].view();
  });
}

constexpr OpDef binary(std::string_view name, ShapeRule infer, KernelFunction run) {
  return {name, {2, 2}, infer, run, kElementwise | kAnyRank};
}

// Max and Min take two inputs and Clip three: import rewrites their other forms.
constexpr auto kOps = std::to_array<OpDef>({
    binary("Add", infer_arithmetic<(operator+)>, run_binary<Wrapped<std::plus<>>>),
    binary("Sub", infer_arithmetic<(operator-)>, run_binary<Wrapped<std::minus<>>>),
    binary("Mul", infer_arithmetic<(operator*)>, run_binary<Wrapped<std::multiplies<>>>),
    binary("Div", infer_div, run_binary<Divide>),
    binary("Max", infer_arithmetic<max>, run_max),
    binary("Min", infer_arithmetic<min>, run_min),
    binary("Mod", infer_mod, run_mod),
    binary("Pow", infer_broadcast, run_pow),
    binary("PRelu", infer_same_types, run_prelu),
    {"Equal", {2, 2}, infer_equal, run_equal, kElementwise | kAnyRank | kAnyElements},
    binary("Greater", infer_comparison, run_binary<std::greater<>>),
    binary("GreaterOrEqual", infer_comparison, run_binary<std::greater_equal<>>),
    binary("Less", infer_comparison, run_binary<std::less<>>),
    binary("LessOrEqual", infer_comparison, run_binary<std::less_equal<>>),
    binary("And", infer_comparison, run_logical<std::logical_and<>>),
    binary("Or", infer_comparison, run_logical<std::logical_or<>>),
    binary("Xor", infer_comparison, run_logical<std::not_equal_to<>>),
    {"Clip", {3, 3}, infer_clip, run_clip, kElementwise | kAnyRank},
    {"Where", {3, 3}, infer_where, run_where, kElementwise | kAnyRank | kAnyElements},
});

}  // namespace

std::span<const OpDef> binary_ops() { return kOps; }

}  // namespace tiercel
