#include "passes/assumptions.h"

#include <cctype>
#include <map>
#include <set>

#include "ops/shape_context.h"
#include "passes/views.h"

namespace tiercel {
namespace {

using Axis = SizeAssumptions::Axis;
using Kind = Expression::Kind;

/// Every run evaluates the assumptions, so they are few and short.
constexpr size_t kMaxPositive = 16;
constexpr int kMaxDepth = 4;

bool is_symbol(Dim dim) { return !dim.is_number() && dim.expression()->kind == Kind::kInput; }

bool is_polynomial(Dim dim, int depth = kMaxDepth) {
  if (dim.is_number() || is_symbol(dim)) {
    return true;
  }
  const Expression& expression = *dim.expression();
  return (expression.kind == Kind::kSum || expression.kind == Kind::kProduct) && depth > 0 &&
         is_polynomial(expression.left, depth - 1) && is_polynomial(expression.right, depth - 1);
}

/// In floats, since the sizes of an empty tensor may have any product.
double evaluate_polynomial(Dim dim, FunctionRef<int64_t(const Expression&)> size_of) {
  if (dim.is_number() || is_symbol(dim)) {
    return static_cast<double>(dim.is_number() ? dim.number() : size_of(*dim.expression()));
  }
  const double left = evaluate_polynomial(dim.expression()->left, size_of);
  const double right = evaluate_polynomial(dim.expression()->right, size_of);
  return dim.expression()->kind == Kind::kSum ? left + right : left * right;
}

/// A name such as "?", or one that an input has twice, only says that a size is free.
std::set<std::string> find_empty_names(const Graph& graph) {
  std::set<std::string> empty{"None", "none"};
  for (const ValueId input : graph.inputs()) {
    std::set<std::string> own;
    for (const Dim dim : graph.type(input).shape.value_or(Dims{})) {
      const std::string name = is_symbol(dim) ? dim.expression()->name : "";
      const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
      if (!own.insert(name).second || std::ranges::none_of(name, is_letter)) {
        empty.insert(name);
      }
    }
  }
  return empty;
}

class Assumer {
 public:
  Assumer(Graph& graph, SizeAssumptions& made) : graph_(graph), made_(made) {}

  void run() {
    tie_names();
    if (made_.symbols.empty()) {
      return;
    }
    const std::vector<NodeId> order = graph_.schedule();
    for (const NodeId id : order) {
      note_cache_lengths(graph_.node(id));
    }
    for (const NodeId id : order) {
      // Until something is assumed, the types are as they were.
      if (!made_.empty()) {
        infer_node(graph_, id);
      }
      if (graph_.node(id).op == "Reshape") {
        settle_reshape(graph_.node(id));
      } else if (graph_.node(id).op == "Slice") {
        settle_slice(graph_.node(id));
      }
    }
  }

 private:
  void tie_names() {
    const std::set<std::string> empty_names = find_empty_names(graph_);
    std::map<std::string, Dim> first_named;
    for (size_t input = 0; input < graph_.inputs().size(); ++input) {
      std::optional<Dims>& shape = graph_.value(graph_.inputs()[input]).type.shape;
      for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
        Dim& dim = (*shape)[axis];
        if (!is_symbol(dim)) {
          continue;
        }
        const Expression& own = *dim.expression();
        made_.symbols.resize(std::max(made_.symbols.size(), own.index + 1));
        made_.symbols[own.index] = {input, axis};
        const auto [first, is_new] = first_named.try_emplace(own.name, dim);
        if (!is_new && !empty_names.contains(own.name)) {
          dim = first->second;
          made_.equal.emplace_back(made_.symbols[dim.expression()->index], Axis{input, axis});
        }
      }
    }
  }

  /// An input that is joined to something is a cache, which starts empty.
  void note_cache_lengths(const Node& node) {
    for (size_t i = 0; node.op == "Concat" && i < node.inputs.size(); ++i) {
      const std::optional<Dims>& shape = graph_.type(node.inputs[i]).shape;
      if (shape && graph_.value(node.inputs[i]).producer == kAbsent &&
          graph_.type(node.outputs[0]).shape) {
        const size_t axis = normalize_axis(node.attributes.get<int64_t>("axis"), shape->size());
        cache_lengths_.insert((*shape)[axis].expression());
      }
    }
  }

  /// Assumes all to be positive, or none. They must be so for the smallest usual inputs.
  bool assume_positive(const Dims& sizes) {
    const auto smallest = [&](const Expression& symbol) -> int64_t {
      return cache_lengths_.contains(&symbol) ? 0 : 1;
    };
    std::vector<Dim> all = made_.positive;
    for (const Dim size : sizes) {
      if (!is_polynomial(size) || evaluate_polynomial(size, smallest) <= 0) {
        return false;
      }
      if (!size.is_number() && std::ranges::find(all, size) == all.end()) {
        all.push_back(size);
      }
    }
    const bool has_room = all.size() <= kMaxPositive;
    if (has_room) {
      made_.positive = std::move(all);
    }
    return has_room;
  }

  /// Gives a Reshape the sizes that its target states, with a -1 worked out.
  void settle_reshape(const Node& node) {
    const Type& result = graph_.type(node.outputs[0]);
    const std::optional<Dims> target = known_integers(graph_, node.inputs[1]);
    if (!target || !result.is_early() || !graph_.type(node.inputs[0]).is_early()) {
      return;
    }
    Dims shape = *target;
    Dims stated;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != -1) {
        shape[axis] = shape[axis] == 0 ? (*result.shape)[axis] : shape[axis];
        stated.push_back(shape[axis]);
      }
    }
    if (Dim* free = std::find(shape.begin(), shape.end(), Dim(-1)); free != shape.end()) {
      *free =
          exact_quotient(product(*graph_.type(node.inputs[0]).shape), product(stated)).value_or(-1);
    }
    const bool is_simpler = !std::ranges::equal(shape, *result.shape, [](Dim own, Dim old) {
      return own == -1 || are_equal_products(own, old);
    });
    const bool is_stated = std::ranges::all_of(stated, &Dim::is_non_negative);
    if (is_simpler && is_stated && assume_positive(stated)) {
      Builder builder(graph_, node.origin);
      graph_.replace(node.outputs[0], reshape_to(builder, node.inputs[0], shape));
    }
  }

  /// Rows of a table of positions, or a corner of a square mask.
  void settle_slice(const Node& node) {
    const std::optional<Cut> cut = find_cut(graph_, node.outputs[0]);
    const std::optional<Dim> end = known_scalar(graph_, node.inputs[2]);
    if (!cut || cut->step != 1 || !end || end->is_number()) {
      return;
    }
    const Node* earlier = graph_.producer(cut->whole, "Reshape");
    const bool is_settled = earlier != nullptr && earlier->attributes.flag(kKeepsShape);
    Dims shape = *graph_.type(cut->whole).shape;
    const bool is_square = shape.size() > 1 && shape.back() == shape[shape.size() - 2];
    // The simplifier copes with a table's first rows, so too many of those need no other program.
    const bool needs_help =
        graph_.constant(cut->whole) != nullptr && (cut->first != 0 || is_square);
    const Dim count = *end - cut->first;
    if ((!is_settled && !needs_help) || !count.is_non_negative() ||
        !assume_positive({shape[cut->axis] - *end + 1})) {
      return;
    }
    shape[cut->axis] = count;
    Builder builder(graph_, node.origin);
    const ValueId part = builder.add_node(node, 1).front();
    const ValueId settled = reshape_to(builder, part, shape);
    graph_.node(graph_.value(settled).producer).attributes.set(kKeepsShape, 1);
    graph_.replace(node.outputs[0], settled);
  }

  Graph& graph_;
  SizeAssumptions& made_;
  std::set<const Expression*> cache_lengths_;
};

}  // namespace

bool SizeAssumptions::hold(FunctionRef<int64_t(Axis)> size_of) const {
  const auto of_symbol = [&](const Expression& symbol) { return size_of(symbols[symbol.index]); };
  return std::ranges::all_of(
             equal,
             [&](const auto& axes) { return size_of(axes.first) == size_of(axes.second); }) &&
         std::ranges::all_of(positive,
                             [&](Dim size) { return evaluate_polynomial(size, of_symbol) > 0; });
}

void assume_usual_sizes(Graph& graph, SizeAssumptions& made) { Assumer(graph, made).run(); }

}  // namespace tiercel
