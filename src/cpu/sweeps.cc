// Each link becomes a sweep or two. A sum takes in the product before it, and arithmetic the clamp
// after it, which changes no bit of the result.
#include "cpu/sweeps.h"

#include <algorithm>

#include "ops/activation.h"
#include "ops/chain.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

using Sweeps = std::vector<Sweep>;

constexpr auto kBinaryKinds = std::to_array<std::pair<std::string_view, BinaryKind>>({
    {"Add", BinaryKind::kAdd},
    {"Sub", BinaryKind::kSub},
    {"Mul", BinaryKind::kMul},
    {"Div", BinaryKind::kDiv},
    {"PRelu", BinaryKind::kPRelu},
    {"Max", BinaryKind::kMax},
    {"Min", BinaryKind::kMin},
});

constexpr auto kUnaryKinds = std::to_array<std::pair<std::string_view, UnaryKind>>({
    {"Abs", UnaryKind::kAbs},
    {"Erf", UnaryKind::kErf},
    {"Log", UnaryKind::kLog},
    {"Softplus", UnaryKind::kSoftplus},
    {"Sqrt", UnaryKind::kSqrt},
});

Source number(float value) { return {.number = value}; }
Source result_of(size_t sweep) { return {Source::Kind::kResult, static_cast<int>(sweep)}; }

/// NaN is no bound, since a clamp would pass over it.
bool is_bound(const Source& source) {
  return source.kind == Source::Kind::kNumber && source.number == source.number;
}

Sweeps power(Source x, float exponent, size_t first) {
  const Sweep square{BinaryKind::kMul, {x, x}};
  if (exponent == 2) {
    return {square};
  }
  if (exponent == 3) {
    return {square, {BinaryKind::kMul, {result_of(first), x}}};
  }
  if (exponent == 0.5F) {
    return {{UnaryKind::kHalfPower, {x}}};
  }
  return exponent == -1 ? Sweeps{{BinaryKind::kDiv, {number(1), x}}} : Sweeps{};
}

/// Empty if the link has no microkernel. `first` is the number that the first sweep will have.
Sweeps sweeps_of(const Link& link, const std::array<Source, 3>& sources, size_t first) {
  const std::string_view op = link.definition->name;
  const auto& [x, y, z] = sources;
  if (const std::optional<Activation> activation = named_activation(op, link.attributes)) {
    return {{*activation, {x}}};
  }
  for (const auto& [name, kind] : kBinaryKinds) {
    if (op == name) {
      return {{kind, {x, y}}};
    }
  }
  for (const auto& [name, kind] : kUnaryKinds) {
    if (op == name) {
      return {{kind, {x}}};
    }
  }
  if (op == "Clip" && is_bound(y) && is_bound(z)) {
    return {{Activation{ActivationKind::kClamp, y.number, z.number}, {x}}};
  }
  if (op == "Clip") {
    return {{BinaryKind::kMax, {x, y}}, {BinaryKind::kMin, {result_of(first), z}}};
  }
  if (op == "Neg") {
    return {{BinaryKind::kMul, {x, number(-1)}}};
  }
  if (op == "Reciprocal") {
    return power(x, -1, first);
  }
  return op == "Pow" && is_bound(y) ? power(x, y.number, first) : Sweeps{};
}

bool is_binary(const Sweep& sweep, BinaryKind kind) {
  const auto* own = std::get_if<BinaryKind>(&sweep.function);
  return own != nullptr && *own == kind;
}

/// Whether `last`, which is sweep `index`, could take in `next`, the only reader of its result.
bool absorb(Sweep& last, size_t index, const Sweep& next) {
  if (!std::holds_alternative<BinaryKind>(last.function) || !last.clamp.is_identity()) {
    return false;
  }
  const auto* activation = std::get_if<Activation>(&next.function);
  if (activation != nullptr && activation->kind == ActivationKind::kClamp) {
    last.clamp = *activation;
    return true;
  }
  if (is_binary(last, BinaryKind::kMul) && is_binary(next, BinaryKind::kAdd)) {
    last.function = BinaryKind::kMulAdd;
    last.sources[2] = next.sources[next.sources[0].is_result_of(index) ? 1 : 0];
    return true;
  }
  return false;
}

/// A result keeps its buffer until its last reader, which may write over it.
void assign_buffers(SweepList& list) {
  Sweeps& sweeps = list.sweeps;
  std::vector<size_t> last_readers;
  for (size_t index = 0; index + 1 < sweeps.size(); ++index) {
    const auto is_read = [&](const Source& source) { return source.is_result_of(index); };
    size_t reader = sweeps.size() - 1;
    while (reader > index && std::ranges::none_of(sweeps[reader].sources, is_read)) {
      --reader;
    }
    const auto is_free = [&](size_t last_reader) { return last_reader <= index; };
    const size_t buffer = std::ranges::find_if(last_readers, is_free) - last_readers.begin();
    last_readers.resize(std::max(last_readers.size(), buffer + 1));
    last_readers[buffer] = reader;
    sweeps[index].buffer = static_cast<int>(buffer);
  }
  list.buffers = static_cast<int>(last_readers.size());
}

/// A source for each input of the node, and for none if one of them is not float32.
std::vector<Source> read_inputs(const Graph& graph, const Node& node, SweepList& list) {
  std::vector<Source> sources;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId input = node.inputs[i];
    if (input == kAbsent || graph.type(input).dtype != DType::kFloat32) {
      return {};
    }
    if (const std::optional<double> value = scalar_constant(graph, input)) {
      sources.push_back(number(static_cast<float>(*value)));
    } else {
      sources.push_back({Source::Kind::kArray, static_cast<int>(list.arrays.size())});
      list.arrays.push_back(i);
    }
  }
  return sources;
}

int64_t count_readers(const Links& links, size_t position) {
  int64_t readers = 0;
  for (const Link& link : links) {
    readers += std::ranges::count(link.inputs, static_cast<int>(position));
  }
  return readers;
}

}  // namespace

std::optional<SweepList> find_sweeps(const Graph& graph, const Node& node) {
  if (!node.definition->has(kElementwise)) {
    return std::nullopt;
  }
  SweepList list;
  std::vector<Source> values = read_inputs(graph, node, list);
  if (values.empty() || list.arrays.size() > SweepList::kMaxArrays) {
    return std::nullopt;
  }
  const Links links = links_of(graph, node);
  Sweeps& sweeps = list.sweeps;
  for (const Link& link : links) {
    std::array<Source, 3> sources;
    for (size_t i = 0; i < std::min(link.inputs.size(), sources.size()); ++i) {
      sources[i] = link.inputs[i] != kAbsent ? values[link.inputs[i]] : Source{};
    }
    const Sweeps own = sweeps_of(link, sources, sweeps.size());
    if (link.dtype != DType::kFloat32 || own.empty()) {
      return std::nullopt;
    }
    const size_t latest = values.size() - 1;
    const bool follows = !sweeps.empty() && own.size() == 1 && count_readers(links, latest) == 1 &&
                         std::ranges::count(link.inputs, static_cast<int>(latest)) == 1;
    if (!follows || !absorb(sweeps.back(), sweeps.size() - 1, own.front())) {
      sweeps.insert(sweeps.end(), own.begin(), own.end());
    }
    values.push_back(result_of(sweeps.size() - 1));
  }
  assign_buffers(list);
  return list;
}

}  // namespace tiercel
