// Einsum, as diagonals and sums of single operands, and then products of two at a time.
#include <deque>
#include <map>
#include <set>

#include "onnx/expand/axis_runs.h"
#include "onnx/expand/einsum_terms.h"
#include "onnx/expansion.h"
#include "ops/shape_context.h"
#include "tensor/convert.h"

namespace tiercel {
namespace {

/// What a size that is not known yet counts as, when the order of the products is chosen.
constexpr double kGuessedSize = 64;
/// The next pair is chosen among this many terms, which keeps the search linear in their number.
constexpr size_t kCandidates = 12;

class Contraction {
 public:
  Contraction(Builder& builder, const std::vector<Term>& operands, Labels output)
      : builder_(builder), output_(std::move(output)) {
    for (const Term& operand : operands) {
      terms_.push_back(take_diagonals(builder, operand));
      note_sizes(terms_.back());
      count_uses(terms_.back(), 1);
    }
    for (Term& term : terms_) {
      count_uses(term, -1);
      term = sum_others(builder, term, still_needed(term.labels));
      count_uses(term, 1);
    }
  }

  ValueId finish() {
    while (terms_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      Term left = terms_[first];
      Term right = terms_[second];
      terms_.erase(terms_.begin() + static_cast<ptrdiff_t>(second));
      count_uses(left, -1);
      count_uses(right, -1);
      const Labels kept = still_needed(labels_of_both(left, right));
      // Constants go on the right to be packed. Otherwise the side that has the output's last axis
      // does, which may save a Transpose.
      if (left.is_constant != right.is_constant
              ? left.is_constant
              : !output_.empty() && !contains(right.labels, output_.back())) {
        std::swap(left, right);
      }
      terms_[first] = contract(builder_, left, right, kept);
      count_uses(terms_[first], 1);
    }
    return arrange(builder_, terms_.front(), output_).value;
  }

 private:
  static Labels labels_of_both(const Term& left, const Term& right) {
    Labels labels = left.labels;
    labels.append(without(right.labels, left.labels));
    return labels;
  }

  void note_sizes(const Term& term) {
    const Dims& shape = shape_of(builder_, term);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t label = term.labels[axis];
      if (shape[axis].is_number() && shape[axis] != 1) {
        const int64_t size = sizes_.try_emplace(label, shape[axis].number()).first->second;
        require(size == shape[axis].number(),
                "expected the axes named '{}' to have one size or the size 1, found {} and {}",
                label < 'A' ? "..." : std::string(1, static_cast<char>(label)), size, shape[axis]);
      } else if (shape[axis] != 1) {
        free_labels_.insert(label);
      }
    }
  }

  void count_uses(const Term& term, int64_t change) {
    for (const int64_t label : term.labels) {
      uses_[label] += change;
    }
  }

  /// Those of `labels` that the output has, in its order, and then those that counted terms have.
  Labels still_needed(const Labels& labels) {
    Labels needed = among(output_, labels);
    for (const int64_t label : without(labels, output_)) {
      if (uses_[label] > 0) {
        needed.push_back(label);
      }
    }
    return needed;
  }

  double estimated_size(const Labels& labels) const {
    double size = 1;
    for (const int64_t label : labels) {
      const auto known = sizes_.find(label);
      const double otherwise = free_labels_.contains(label) ? kGuessedSize : 1;
      size *= known != sizes_.end() ? static_cast<double>(known->second) : otherwise;
    }
    return size;
  }

  /// The pair whose product shrinks the data most. Outer products come last.
  std::pair<size_t, size_t> cheapest_pair() {
    std::pair<size_t, size_t> best{0, 1};
    std::optional<std::pair<bool, double>> least;
    for (size_t second = 1; second < std::min(terms_.size(), kCandidates); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Term& left = terms_[first];
        const Term& right = terms_[second];
        count_uses(left, -1);
        count_uses(right, -1);
        const double growth = estimated_size(still_needed(labels_of_both(left, right))) -
                              estimated_size(left.labels) - estimated_size(right.labels);
        count_uses(left, 1);
        count_uses(right, 1);
        const std::pair cost{among(left.labels, right.labels).empty(), growth};
        if (!least || cost < *least) {
          least = cost;
          best = {first, second};
        }
      }
    }
    return best;
  }

  Builder& builder_;
  Labels output_;
  std::deque<Term> terms_;
  /// How many terms have each label.
  std::map<int64_t, int64_t> uses_;
  std::map<int64_t, int64_t> sizes_;
  std::set<int64_t> free_labels_;
};

/// Every input that has an ellipsis must have a known rank.
ValueId contract_all(Builder& builder, const Equation& equation,
                     const std::vector<ValueId>& inputs) {
  std::vector<int64_t> extra_axes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Subscripts& subscripts = equation.inputs[i];
    const int64_t letters = std::ssize(subscripts.letters);
    const int64_t rank = rank_of(builder, inputs[i]).value_or(letters);
    require(subscripts.ellipsis ? rank >= letters : rank == letters,
            "expected input {} to have {}{} axes, found {}", i,
            subscripts.ellipsis ? "at least " : "", letters, builder.graph().type(inputs[i]));
    require(rank <= kMaxRank, "expected input {} to have at most {} axes, found {}", i, kMaxRank,
            rank);
    extra_axes.push_back(rank - letters);
  }
  const int64_t total = *std::max_element(extra_axes.begin(), extra_axes.end());
  std::vector<Term> terms;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Labels labels = equation.inputs[i].with_ellipsis(extra_axes[i], total);
    // A Transpose checks the rank when it runs, and until then vouches for it.
    const ValueId value =
        rank_of(builder, inputs[i])
            ? inputs[i]
            : builder.add("Transpose", {inputs[i]}, {{"perm", to_shape(all_axes(labels.size()))}});
    terms.push_back({value, labels, builder.graph().constant(value) != nullptr});
  }
  return Contraction(builder, terms, equation.output.with_ellipsis(total, total)).finish();
}

/// The axes before the ellipsis, its own, and those after it.
std::array<Range, 3> runs_of(const Subscripts& subscripts) {
  const int64_t after = std::ssize(subscripts.letters) - *subscripts.ellipsis;
  const int64_t end = after > 0 ? -after : kPastLastAxis;
  return {{{0, *subscripts.ellipsis}, {*subscripts.ellipsis, end}, {end, kPastLastAxis}}};
}

/// Broadcasts the axes of the ellipsis to the sizes `common`, and merges them into one.
ValueId merge_ellipsis(Builder& builder, ValueId value, const Subscripts& subscripts,
                       ValueId common) {
  const std::array<Range, 3> runs = runs_of(subscripts);
  const ValueId before = sizes_of_axes(builder, value, runs[0]);
  const ValueId own = sizes_of_axes(builder, value, runs[1]);
  const ValueId after = sizes_of_axes(builder, value, runs[2]);
  const ValueId missing =
      builder.add("Sub", {builder.add("Shape", {common}), builder.add("Shape", {own})});
  const ValueId ones =
      builder.add("ConstantOfShape", {missing}, {{"value", make_tensor<int64_t>({1}, {1})}});
  const ValueId full =
      builder.add("Expand", {reshape_to(builder, value, {before, ones, own, after}),
                             join_lists(builder, {before, common, after})});
  const ValueId sizes = join_lists(builder, {before, size_of_run(builder, full, runs[1]), after});
  const ValueId rank = builder.integers({std::ssize(subscripts.letters) + 1});
  return reshape_to(builder, full, {builder.add("Reshape", {sizes, rank})});
}

/// Where the ellipsis stands for an unknown number of axes, it is made one axis and split again.
ValueId contract_with_unknown_ranks(Builder& builder, const Equation& equation,
                                    std::vector<ValueId> inputs) {
  ValueId probe = builder.scalar(0, DType::kUint8);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (equation.inputs[i].ellipsis) {
      const ValueId own = sizes_of_axes(builder, inputs[i], runs_of(equation.inputs[i])[1]);
      probe = builder.add("Expand", {probe, own});
    }
  }
  const ValueId common = builder.add("Shape", {probe});
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (equation.inputs[i].ellipsis) {
      inputs[i] = merge_ellipsis(builder, inputs[i], equation.inputs[i], common);
    }
  }
  const ValueId result = contract_all(builder, equation, inputs);
  if (!equation.output.ellipsis) {
    return result;
  }
  const std::array<Range, 3> runs = runs_of(equation.output);
  return reshape_to(
      builder, result,
      {sizes_of_axes(builder, result, runs[0]), common, sizes_of_axes(builder, result, runs[2])});
}

Outputs expand_einsum(Builder& builder, OnnxNode& node) {
  const Equation equation = parse_equation(node.attributes.get<std::string>("equation"));
  require(equation.inputs.size() == node.inputs.size(),
          "expected {} inputs for the equation, found {}", equation.inputs.size(),
          node.inputs.size());
  const DType dtype = dtype_of_input(builder, node);
  bool ellipsis_is_known = true;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Type& type = builder.graph().type(input(node, i));
    require(type.is_tensor() && (is_float(dtype) || is_integer(dtype)) && !is_packed(dtype),
            "expected input {} to be a tensor of numbers, found {}", i, type);
    require(type.dtype == dtype, "expected input {} to hold {}, found {}", i, dtype, type.dtype);
    ellipsis_is_known = ellipsis_is_known && (type.shape || !equation.inputs[i].ellipsis);
  }
  return {ellipsis_is_known ? contract_all(builder, equation, node.inputs)
                            : contract_with_unknown_ranks(builder, equation, node.inputs)};
}

constexpr std::array kExpansions{Expansion{"Einsum", expand_einsum}};

}  // namespace

std::span<const Expansion> einsum_expansions() { return kExpansions; }

}  // namespace tiercel
