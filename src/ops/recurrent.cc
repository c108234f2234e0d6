// The attributes, shape rule and table rows of RNN, GRU and LSTM.
#include "ops/recurrent.h"

#include <cctype>
#include <cmath>

#include "ops/op_def.h"
#include "ops/shape_checks.h"

namespace tiercel {
namespace {

using Kind = ActivationKind;

double affine(double x, double alpha, double beta) { return alpha * x + beta; }
double thresholded_relu(double x, double alpha, double /*beta*/) { return x < alpha ? 0 : x; }
double scaled_tanh(double x, double alpha, double beta) { return alpha * std::tanh(beta * x); }
double elu(double x, double alpha, double /*beta*/) { return x < 0 ? alpha * std::expm1(x) : x; }
double softsign(double x, double /*alpha*/, double /*beta*/) { return x / (1 + std::fabs(x)); }
double softplus(double x, double /*alpha*/, double /*beta*/) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
}

struct NamedFunction {
  std::string_view name;
  /// 1 if it takes an alpha, 2 if also a beta.
  int parameters;
  GateFunction with_defaults;
};

constexpr auto kFunctions = std::to_array<NamedFunction>({
    {"Sigmoid", 0, {{Kind::kSigmoid}}},
    {"Tanh", 0, {{Kind::kTanh}}},
    {"Relu", 0, {{Kind::kClamp, 0}}},
    {"LeakyRelu", 1, {{Kind::kLeakyRelu, 0.01F}}},
    {"HardSigmoid", 2, {{Kind::kHardSigmoid, 0.2F, 0.5F}}},
    {"Affine", 2, {{.alpha = 1, .beta = 0}, affine}},
    {"ThresholdedRelu", 1, {{.alpha = 1}, thresholded_relu}},
    {"ScaledTanh", 2, {{.alpha = 1, .beta = 1}, scaled_tanh}},
    {"Elu", 1, {{.alpha = 1}, elu}},
    {"Softsign", 0, {{}, softsign}},
    {"Softplus", 0, {{}, softplus}},
});

/// Exporters differ in how they capitalise these names.
const NamedFunction& find_function(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  std::vector<std::string_view> known;
  for (const NamedFunction& function : kFunctions) {
    if (std::equal(name.begin(), name.end(), function.name.begin(), function.name.end(),
                   same_letter)) {
      return function;
    }
    known.push_back(function.name);
  }
  fail(ErrorCode::kInvalidArgument, "expected one of the activations {}; found '{}'", join(known),
       name);
}

/// Takes the next of a list of parameters, or leaves the default if the list has run out.
void consume(std::span<const float>& list, float& parameter) {
  if (!list.empty()) {
    parameter = list.front();
    list = list.subspan(1);
  }
}

void read_functions(const Attributes& attributes, RecurrentOptions& options) {
  const int64_t count = options.cell == RecurrentCell::kLstm  ? 3
                        : options.cell == RecurrentCell::kGru ? 2
                                                              : 1;
  const auto names = attributes.strings("activations");
  // RNN's own default names the functions of two directions, even if there is one.
  require(names.empty() || std::ssize(names) == count * options.directions ||
              std::ssize(names) == count * 2,
          "expected {} activations, found {}", count * options.directions, names.size());
  std::span<const float> alphas = attributes.reals("activation_alpha");
  std::span<const float> betas = attributes.reals("activation_beta");
  for (int64_t index = 0; index < count * options.directions; ++index) {
    const std::string_view fallback = count > 1 && index % count == 0 ? "Sigmoid" : "Tanh";
    const NamedFunction& named = find_function(names.empty() ? fallback : names[index]);
    GateFunction& function = options.functions[index / count][index % count];
    function = named.with_defaults;
    if (named.parameters >= 1) {
      consume(alphas, function.activation.alpha);
    }
    if (named.parameters >= 2) {
      consume(betas, function.activation.beta);
    }
  }
}

template <RecurrentCell kCell, int64_t kGates>
Prepared prepare_recurrent(Attributes& attributes) {
  const size_t direction = attributes.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t layout = attributes.integer("layout", 0);
  require(layout == 0 || layout == 1, "expected the layout 0 or 1, found {}", layout);
  RecurrentOptions options{.cell = kCell,
                           .gates = kGates,
                           .directions = direction == 2 ? 2 : 1,
                           .reverses = direction != 0,
                           .batch_first = layout == 1,
                           .couples_input_and_forget = attributes.flag("input_forget"),
                           .linear_before_reset = attributes.flag("linear_before_reset")};
  if (const auto* clip = attributes.find<float>("clip")) {
    require(*clip > 0, "expected a positive clip, found {}", *clip);
    options.clip = *clip;
  }
  read_functions(attributes, options);
  return std::make_shared<RecurrentOptions>(options);
}

Dim hidden_size(ShapeContext& context) {
  if (const auto* size = context.attributes.find<int64_t>("hidden_size")) {
    require(*size >= 0, "expected a hidden_size of 0 or more, found {}", *size);
    return *size;
  }
  return shape_of_rank(context, kRecurrentStateWeights, 3)[2];
}

void infer_recurrent(ShapeContext& context) {
  const auto& options = context.attributes.prepared<RecurrentOptions>();
  context.require_float(kRecurrentSequence);
  for (size_t input = 1; input < context.input_count(); ++input) {
    if (context.has(input)) {
      input == kRecurrentLengths ? context.require_index_type(input)
                                 : context.require_like_first(input);
    }
  }
  const Dims x = shape_of_rank(context, kRecurrentSequence, 3);
  const Dim steps = x[options.batch_first ? 1 : 0];
  const Dim batch = x[options.batch_first ? 0 : 1];
  const Dim directions = options.directions;
  const Dim hidden = hidden_size(context);
  const Dim width = hidden * options.gates;
  const Dims state =
      options.batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  context.require_shape(kRecurrentInputWeights, {directions, width, x[2]});
  context.require_shape(kRecurrentStateWeights, {directions, width, hidden});
  context.require_shape(kRecurrentBias, {directions, width * 2});
  context.require_shape(kRecurrentLengths, {batch});
  context.require_shape(kRecurrentInitialHidden, state);
  context.require_shape(kRecurrentInitialCell, state);
  context.require_shape(kRecurrentPeepholes, {directions, hidden * 3});
  const Dims sequence = options.batch_first ? Dims{batch, steps, directions, hidden}
                                            : Dims{steps, directions, batch, hidden};
  for (size_t output = 0; output < context.output_count(); ++output) {
    context.output(output).shape = output == 0 ? sequence : state;
  }
}

void run_portable(KernelContext& context) { run_recurrent(context, portable_math(), {}); }

constexpr auto kOps = std::to_array<OpDef>({
    {"GRU",
     {3, 6, 2},
     infer_recurrent,
     run_portable,
     kAnyRank,
     kAnyCount,
     prepare_recurrent<RecurrentCell::kGru, 3>},
    {"LSTM",
     {3, 8, 3},
     infer_recurrent,
     run_portable,
     kAnyRank,
     kAnyCount,
     prepare_recurrent<RecurrentCell::kLstm, 4>},
    {"RNN",
     {3, 6, 2},
     infer_recurrent,
     run_portable,
     kAnyRank,
     kAnyCount,
     prepare_recurrent<RecurrentCell::kSimple, 1>},
});

}  // namespace

std::span<const OpDef> recurrent_ops() { return kOps; }

}  // namespace tiercel
