// The formulas follow the portable kernels in all that is exact: wrapping, NaN and signed zeros.
#include "cuda/lowering/elementwise_formulas.h"

#include <algorithm>
#include <unordered_map>

#include "cuda/lowering/elementwise_call.h"
#include "ops/activation.h"
#include "ops/quantized/quantize.h"

namespace tiercel::cuda {
namespace {

using enum Opcode;

template <Opcode kOpcode>
Term unary(const Call& call) {
  return call.emit(kOpcode, call.x);
}

template <Opcode kOpcode>
Term bitwise(const Call& call) {
  return call.emit(kOpcode, call.x, call.y);
}

template <Opcode kOpcode>
Term logical(const Call& call) {
  return call.test(kOpcode, call.truth(call.x), call.truth(call.y));
}

template <Term (Call::*kMethod)(Term, Term) const>
Term binary(const Call& call) {
  return (call.*kMethod)(call.x, call.y);
}

template <Term (Call::*kMethod)(Term, Term) const>
Term reversed(const Call& call) {
  return (call.*kMethod)(call.y, call.x);
}

Term sign(const Call& call) {
  const Term otherwise = call.select(call.is_negative(call.x), call.number(-1), call.x);
  return call.select(call.is_positive(call.x), call.number(1), otherwise);
}

Term modulo(const Call& call) {
  const Opcode of_integers =
      call.x.dtype == DType::kUint64 ? kRemainderOfUnsigned : kRemainderOfIntegers;
  const Term rest = call.emit(call.has_floats ? kRemainder : of_integers, call.x, call.y);
  if (call.node.attributes.flag("fmod")) {
    return rest;
  }
  const Term goes_up = call.is_positive(call.y);
  const Term signs_differ = call.test(kXor, call.is_positive(rest), goes_up);
  const Term floored = call.select(signs_differ, call.add(rest, call.y), rest);
  const Term zero = call.select(goes_up, call.number(0), call.number(-0.0));
  return call.select(call.equal(rest, call.number(0)), zero, floored);
}

Term power(const Call& call) {
  const Term x = call.x;
  const auto has_exponent = [&](double exponent) {
    return call.has_floats && call.y.kind == Term::Kind::kConstant &&
           (is_float(call.y.dtype) || exponent >= 1) &&
           call.y.content == number_term(exponent, call.y.dtype).content;
  };
  if (has_exponent(2) || has_exponent(3)) {
    const Term square = call.multiply(x, x);
    return has_exponent(2) ? square : call.multiply(square, x);
  }
  if (has_exponent(0.5)) {
    // Unlike the root, the power of -0 and of minus infinity is positive.
    const Term root = call.magnitude(call.emit(kSqrt, x));
    return call.select(call.equal(x, call.number(-kInfinity)), call.number(kInfinity), root);
  }
  if (!call.has_floats && !is_float(call.y.dtype)) {
    return call.code.wrap(call.emit(kPowerOfIntegers, x, call.y));
  }
  const Term wide = call.emit(kPowerOfDoubles, call.code.cast(x, DType::kFloat64),
                              call.code.cast(call.y, DType::kFloat64));
  return call.has_floats ? call.code.emit(kDoubleToFloat, x.dtype, {wide})
                         : call.code.cast(wide, x.dtype);
}

Term prelu(const Call& call) {
  return call.has_floats
             ? call.emit(kLeakyRelu, call.x, call.y)
             : call.select(call.is_negative(call.x), call.multiply(call.x, call.y), call.x);
}

Term bit_shift(const Call& call) {
  if (call.node.attributes.text("direction", "") == "LEFT") {
    return call.code.wrap(call.emit(kShiftLeft, call.x, call.y));
  }
  return call.emit(call.x.dtype == DType::kUint64 ? kShiftRightUnsigned : kShiftRight, call.x,
                   call.y);
}

Term is_infinite(const Call& call) {
  const auto detects = [&](std::string_view name, double infinity) {
    return call.node.attributes.flag(name, true) ? call.equal(call.x, call.number(infinity))
                                                 : word_term(0, DType::kBool);
  };
  const Term negative = detects("detect_negative", -kInfinity);
  return call.test(kOr, negative, detects("detect_positive", kInfinity));
}

/// x where it is not negative, and else alpha * (exp(exponent) - 1).
Term exponential_unit(const Call& call, Term alpha, Term exponent) {
  const Term curve = call.multiply(call.emit(kExpMinusOne, exponent), alpha);
  return call.select(call.is_negative(call.x), curve, call.x);
}

Term celu(const Call& call) {
  const Term alpha = call.attribute("alpha", 1);
  return exponential_unit(call, alpha, call.divide(call.x, alpha));
}

Term selu(const Call& call) {
  return call.multiply(exponential_unit(call, call.attribute("alpha", 1.6732632F), call.x),
                       call.attribute("gamma", 1.050701F));
}

Term gelu(const Call& call) {
  const bool is_exact = call.node.attributes.choice("approximate", {"none", "tanh"}) == 0;
  return call.emit(is_exact ? kGelu : kTanhGelu, call.x);
}

template <ActivationKind kKind, Opcode kOpcode>
Term with_slope(const Call& call) {
  return call.emit(kOpcode, call.x,
                   call.number(read_activation(kKind, call.node.attributes).alpha));
}

Term hard_sigmoid(const Call& call) {
  const Activation line = read_activation(ActivationKind::kHardSigmoid, call.node.attributes);
  const Term sum = call.add(call.multiply(call.x, call.number(line.alpha)), call.number(line.beta));
  return call.smaller(call.larger(sum, call.number(0)), call.number(1));
}

Term shrink(const Call& call) {
  const Term bias = call.attribute("bias", 0);
  const float threshold = call.node.attributes.real("lambd", 0.5F);
  const Term upper = call.select(call.less(call.number(threshold), call.x),
                                 call.subtract(call.x, bias), call.number(0));
  return call.select(call.less(call.x, call.number(-threshold)), call.add(call.x, bias), upper);
}

Term thresholded_relu(const Call& call) {
  return call.select(call.less(call.attribute("alpha", 1), call.x), call.x, call.number(0));
}

Term elu(const Call& call) { return exponential_unit(call, call.attribute("alpha", 1), call.x); }

Term is_nan(const Call& call) { return call.invert(call.equal(call.x, call.x)); }

Term reciprocal(const Call& call) { return call.divide(call.number(1), call.x); }

Term softsign(const Call& call) {
  return call.divide(call.x, call.add(call.magnitude(call.x), call.number(1)));
}

Term absolute(const Call& call) { return call.magnitude(call.x); }

Term complement(const Call& call) {
  return call.code.wrap(call.emit(kXor, call.x, call.number(-1)));
}

Term cast(const Call& call) { return call.code.cast(call.x, call.node.result); }

Term clip(const Call& call) { return call.smaller(call.larger(call.x, call.y), call.z); }

Term negative(const Call& call) { return call.negate(call.x); }

Term logical_not(const Call& call) { return call.invert(call.x); }

Term relu(const Call& call) { return call.larger(call.x, call.number(0)); }

Term where(const Call& call) { return call.select(call.x, call.y, call.z); }

bool has_zero_point(const Call& call) {
  const bool is_zero = call.z.kind == Term::Kind::kConstant && call.z.content == 0;
  return call.node.inputs.size() > 2 && !is_zero;
}

Term quantize(const Call& call) {
  Assembler& code = call.code;
  const DType precision = precision_of(call.node.attributes, call.y.dtype);
  const auto operand = [&](Term term) {
    return term.dtype == precision ? term : code.cast(code.cast(term, DType::kFloat32), precision);
  };
  Term steps = call.emit(kRound, code.settle(call.divide(operand(call.x), operand(call.y))));
  if (has_zero_point(call)) {
    steps = call.add(steps, code.cast(call.z, DType::kFloat32));
  }
  const double levels = 1 << bit_width(call.node.result);
  const double low = is_signed_integer(call.node.result) ? -levels / 2 : 0;
  return code.emit(kSaturate, call.node.result,
                   {steps, number_term(low), number_term(low + levels - 1)});
}

Term dequantize(const Call& call) {
  const auto real = [&](Term term) { return call.code.cast(term, DType::kFloat32); };
  const Term steps =
      has_zero_point(call) ? call.subtract(real(call.x), real(call.z)) : real(call.x);
  return call.code.cast(call.multiply(steps, real(call.y)), call.node.result);
}

/// The types that a formula is for.
enum class Domain {
  kFloats,        ///< Float32 and float16.
  kNumbers,       ///< Those, integers and bool.
  kQuantization,  ///< Those and bfloat16, as long as nothing is to be computed in float64.
  kAll,           ///< Float64 too.
};

struct Formula {
  Domain domain;
  Term (*write)(const Call&);
};

using Formulas = std::unordered_map<std::string_view, Formula>;

Formulas float_formulas() {
  const std::initializer_list<std::pair<std::string_view, Term (*)(const Call&)>> rows{
      {"Acos", unary<kAcos>},
      {"Acosh", unary<kAcosh>},
      {"Asin", unary<kAsin>},
      {"Asinh", unary<kAsinh>},
      {"Atan", unary<kAtan>},
      {"Atanh", unary<kAtanh>},
      {"Ceil", unary<kCeil>},
      {"Celu", celu},
      {"Cos", unary<kCos>},
      {"Cosh", unary<kCosh>},
      {"Elu", elu},
      {"Erf", unary<kErf>},
      {"Exp", unary<kExp>},
      {"Expm1", unary<kExpMinusOne>},
      {"Floor", unary<kFloor>},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", unary<kHardSwish>},
      {"IsNaN", is_nan},
      {"LeakyRelu", with_slope<ActivationKind::kLeakyRelu, kLeakyRelu>},
      {"Log", unary<kLog>},
      {"Log1p", unary<kLogOfOnePlus>},
      {"Mish", unary<kMish>},
      {"Reciprocal", reciprocal},
      {"Round", unary<kRound>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", unary<kSigmoid>},
      {"Sin", unary<kSin>},
      {"Sinh", unary<kSinh>},
      {"Softplus", unary<kSoftplus>},
      {"Softsign", softsign},
      {"Sqrt", unary<kSqrt>},
      {"Swish", with_slope<ActivationKind::kSwish, kSwish>},
      {"Tan", unary<kTan>},
      {"Tanh", unary<kTanh>},
      {"ThresholdedRelu", thresholded_relu},
  };
  Formulas formulas;
  for (const auto& [op, write] : rows) {
    formulas.emplace(op, Formula{Domain::kFloats, write});
  }
  return formulas;
}

Formulas all_formulas() {
  using enum Domain;
  Formulas formulas{
      {"Abs", {kNumbers, absolute}},
      {"Add", {kNumbers, binary<&Call::add>}},
      {"And", {kNumbers, logical<kAnd>}},
      {"BitShift", {kNumbers, bit_shift}},
      {"BitwiseAnd", {kNumbers, bitwise<kAnd>}},
      {"BitwiseNot", {kNumbers, complement}},
      {"BitwiseOr", {kNumbers, bitwise<kOr>}},
      {"BitwiseXor", {kNumbers, bitwise<kXor>}},
      {"Cast", {kAll, cast}},
      {"Clip", {kNumbers, clip}},
      {"DequantizeLinear", {kQuantization, dequantize}},
      {"Div", {kNumbers, binary<&Call::divide>}},
      {"Equal", {kNumbers, binary<&Call::equal>}},
      {"Greater", {kNumbers, reversed<&Call::less>}},
      {"GreaterOrEqual", {kNumbers, reversed<&Call::at_most>}},
      {"IsInf", {kNumbers, is_infinite}},
      {"Less", {kNumbers, binary<&Call::less>}},
      {"LessOrEqual", {kNumbers, binary<&Call::at_most>}},
      {"Max", {kNumbers, binary<&Call::larger>}},
      {"Min", {kNumbers, binary<&Call::smaller>}},
      {"Mod", {kNumbers, modulo}},
      {"Mul", {kNumbers, binary<&Call::multiply>}},
      {"Neg", {kNumbers, negative}},
      {"Not", {kNumbers, logical_not}},
      {"Or", {kNumbers, logical<kOr>}},
      {"Pow", {kNumbers, power}},
      {"PRelu", {kNumbers, prelu}},
      {"QuantizeLinear", {kQuantization, quantize}},
      {"Relu", {kNumbers, relu}},
      {"Sign", {kNumbers, sign}},
      {"Sub", {kNumbers, binary<&Call::subtract>}},
      {"Where", {kNumbers, where}},
      {"Xor", {kNumbers, logical<kXor>}},
      {kDequantizeTensorOp, {kQuantization, dequantize}},
      {kQuantizeTensorOp, {kQuantization, quantize}},
  };
  formulas.merge(float_formulas());
  return formulas;
}

const Formula* find_formula(std::string_view op) {
  static const Formulas formulas = all_formulas();
  const auto found = formulas.find(op);
  return found == formulas.end() ? nullptr : &found->second;
}

bool is_within(Domain domain, DType dtype) {
  if (dtype == DType::kFloat64) {
    return domain == Domain::kAll;
  }
  if (dtype == DType::kBFloat16) {
    return domain >= Domain::kQuantization;
  }
  const bool is_whole = dtype == DType::kBool || (is_integer(dtype) && !is_packed(dtype));
  return is_float(dtype) || (is_whole && domain >= Domain::kNumbers);
}

}  // namespace

bool has_formula(std::string_view op) { return find_formula(op) != nullptr; }

std::optional<Term> apply_formula(Assembler& assembler, const Application& application) {
  const Formula* formula = find_formula(application.op);
  if (formula == nullptr ||
      !is_within(std::max(formula->domain, Domain::kNumbers), application.result)) {
    return std::nullopt;
  }
  const auto fits = [&](const Term& input) { return is_within(formula->domain, input.dtype); };
  const bool divides_doubles =
      formula->write == quantize &&
      precision_of(application.attributes, application.inputs[1].dtype) == DType::kFloat64;
  if (divides_doubles || !std::ranges::all_of(application.inputs, fits)) {
    return std::nullopt;
  }
  return formula->write({assembler, application});
}

}  // namespace tiercel::cuda
