#include "passes/views.h"

#include "ops/generator.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// These bounds keep every pass linear.
constexpr size_t kMaxFactors = 16;
constexpr int kMaxViews = 8;
constexpr int kMaxViewsToMemory = 32;
constexpr size_t kMaxParts = 256;

/// Takes products apart. The number comes first.
Dims factors_of(Dim size) {
  Dims factors{1};
  for (Dims pending{size}; !pending.empty();) {
    const Dim next = pending.back();
    pending.pop_back();
    if (next.is_number()) {
      factors[0] = factors[0] * next;
    } else if (next.expression()->kind == Expression::Kind::kProduct &&
               factors.size() + pending.size() < kMaxFactors) {
      pending.append(std::array{next.expression()->left, next.expression()->right});
    } else {
      factors.push_back(next);
    }
  }
  return factors;
}

/// The earliest value with `shape` of which `value` is a view, or else `value`. A view that may
/// fail is not passed, for the sake of its message.
ValueId find_same_shape(const Graph& graph, ValueId value, const Dims& shape) {
  ValueId found = value;
  for (int step = 0; step < kMaxViews && graph.value(value).producer != kAbsent; ++step) {
    const Node& node = graph.node(graph.value(value).producer);
    if (!node.definition->has(kView) || !graph.type(value).is_early() ||
        !graph.type(node.inputs[0]).is_early() ||
        !are_equal_products(product(*graph.type(node.inputs[0]).shape),
                            product(*graph.type(value).shape))) {
      break;
    }
    value = node.inputs[0];
    found = graph.type(value).shape == shape ? value : found;
  }
  return found;
}

std::optional<Cut> find_slice(const Graph& graph, const Node& slice) {
  const Dims& whole = *graph.type(slice.inputs[0]).shape;
  const auto parameter = [&](size_t input, Dim if_absent) {
    return slice.input(input) != kAbsent ? known_scalar(graph, slice.inputs[input]) : if_absent;
  };
  const std::optional<Dim> start = parameter(1, 0);
  const std::optional<Dim> given_axis = parameter(3, 0);
  const std::optional<Dim> step = parameter(4, 1);
  if (!start || !given_axis || !step || !all_numbers({*given_axis, *step}) || step->number() < 1) {
    return std::nullopt;
  }
  const size_t axis = normalize_axis(given_axis->number(), whole.size());
  const bool counts_back = start->number() < 0 && whole[axis].is_number();
  const Dim first = counts_back ? max(*start + whole[axis], 0) : *start;
  return first.is_non_negative() ? std::optional(Cut{slice.inputs[0], axis, first, step->number()})
                                 : std::nullopt;
}

}  // namespace

std::optional<Dims> known_integers(const Graph& graph, ValueId id) {
  const Tensor* constant = graph.constant(id);
  if (constant != nullptr && is_integer(constant->dtype()) && constant->size() <= kMaxContents) {
    return Dims::from(to_vector<int64_t>(*constant));
  }
  const std::optional<Dims>& contents = graph.type(id).contents;
  return contents && !any_late(*contents) ? contents : std::nullopt;
}

std::optional<Dim> known_scalar(const Graph& graph, ValueId id) {
  const std::optional<Dims> values = known_integers(graph, id);
  return values && values->size() == 1 ? std::optional((*values)[0]) : std::nullopt;
}

std::optional<Dim> exact_quotient(Dim size, Dim divisor) {
  Dims rest = factors_of(size);
  const Dims taken = factors_of(divisor);
  if (taken[0].number() <= 0 || rest[0].number() % taken[0].number() != 0) {
    return std::nullopt;
  }
  rest[0] = rest[0].number() / taken[0].number();
  for (const Dim factor : taken.slice(1, taken.size())) {
    Dim* same = std::find(rest.begin(), rest.end(), factor);
    if (same == rest.end()) {
      return std::nullopt;
    }
    *same = 1;
  }
  return product(rest);
}

bool has_plain_shape(const Type& type) {
  return type.is_early() && std::ranges::all_of(*type.shape, &Dim::is_non_negative);
}

ValueId reshape_to(Builder& builder, ValueId value, const Dims& shape) {
  const ValueId same = find_same_shape(builder.graph(), value, shape);
  if (builder.graph().type(same).shape == shape) {
    return same;
  }
  const Attributes sizes{{"dtype", static_cast<int64_t>(DType::kInt64)},
                         {"shape", Integers{std::ssize(shape)}},
                         {"contents", std::vector<Dim>(shape.begin(), shape.end())}};
  const ValueId target = all_numbers(shape) ? builder.integers(to_shape(to_sizes(shape)))
                                            : builder.add(kSizesOp, {}, sizes);
  return builder.add("Reshape", {value, target}, {{"allowzero", 1}});
}

ValueId before_views(const Graph& graph, ValueId value) {
  for (int step = 0; step < kMaxViewsToMemory; ++step) {
    const NodeId producer = graph.value(value).producer;
    if (producer == kAbsent || !graph.node(producer).definition->has(kView)) {
      break;
    }
    value = graph.node(producer).inputs[0];
  }
  return value;
}

const Node* sole_reader(const Graph& graph, ValueId id) {
  const GraphValue& value = graph.value(id);
  return value.output_count == 0 && value.users.size() == 1 ? &graph.node(value.users[0]) : nullptr;
}

const Node* sole_reader(const Graph& graph, ValueId id, std::string_view op) {
  const Node* reader = sole_reader(graph, id);
  return reader != nullptr && reader->op == op ? reader : nullptr;
}

std::optional<Cut> find_cut(const Graph& graph, ValueId part) {
  const Node* slice = graph.producer(part, "Slice");
  const Node* node = slice != nullptr ? slice : graph.producer(part, "Split");
  if (node == nullptr || !graph.type(part).is_early() || !graph.type(node->inputs[0]).is_early()) {
    return std::nullopt;
  }
  if (slice != nullptr) {
    return find_slice(graph, *slice);
  }
  const size_t rank = graph.type(part).shape->size();
  Cut cut{node->inputs[0], normalize_axis(node->attributes.integer("axis", 0), rank), 0};
  // The outputs of a node have consecutive ids.
  const size_t earlier = part - node->outputs[0];
  if (earlier >= kMaxParts) {
    return std::nullopt;
  }
  for (const ValueId output : std::span(node->outputs).first(earlier)) {
    cut.first = cut.first + (*graph.type(output).shape)[cut.axis];
  }
  return cut;
}

std::optional<Columns> find_columns(const Graph& graph, ValueId part) {
  const std::optional<Cut> cut = find_cut(graph, part);
  if (!cut) {
    return std::nullopt;
  }
  const Dims& shape = *graph.type(part).shape;
  const bool fits = cut->axis + 1 == shape.size() && shape.back() != 0 &&
                    all_numbers({cut->first, shape.back(), graph.type(cut->whole).shape->back()});
  return fits ? std::optional(
                    Columns{cut->whole, cut->first.number(), shape.back().number(), cut->step})
              : std::nullopt;
}

void drop_idle_views(Graph& graph) {
  for (const NodeId id : graph.schedule()) {
    const ValueId view = graph.node(id).outputs[0];
    if (graph.type(view).is_early()) {
      if (const ValueId same = find_same_shape(graph, view, *graph.type(view).shape);
          same != view) {
        graph.replace(view, same);
      }
    }
  }
}

}  // namespace tiercel
