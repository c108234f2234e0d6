// TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier.
#include <algorithm>

#include "ops/ml/scores.h"
#include "ops/ml/tree_attributes.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

struct Ensemble {
  Ensemble(const ForestDescription& description, std::vector<double> base_values,
           Attributes& attributes)
      : compares_doubles(attributes.flag(kComparesDoubles)),
        forest(Forest::build(description, compares_doubles)),
        targets(description.targets),
        base_values(std::move(base_values)) {
    erase_tree_lists(attributes);
  }

  Dim infer_rows(ShapeContext& context) const {
    const FeatureRows input = feature_rows(context);
    require(may_be_at_least(input.features, forest->features()),
            "expected at least {} features, found {}", forest->features(), input.features);
    return input.rows;
  }

  const void* read_features(const KernelContext& context) const {
    return compares_doubles ? static_cast<const void*>(context.read<double>(0))
                            : context.read<float>(0);
  }

  /// Writes the totals of `rows`, base values included.
  void evaluate(const void* features, int64_t width, Range rows, double* totals) const {
    forest->evaluate(features, width, rows, totals);
    for (size_t target = 0; target < base_values.size(); ++target) {
      for (int64_t row = 0; row < rows.size(); ++row) {
        totals[row * targets + target] += base_values[target];
      }
    }
  }

  bool compares_doubles;
  std::unique_ptr<const Forest> forest;
  int64_t targets;
  std::vector<double> base_values;  ///< At most one for each target.
};

struct TreeRegressor {
  Ensemble ensemble;
  PostTransform transform;
};

int64_t target_count(const Attributes& attributes, const ForestDescription& description) {
  int64_t highest = 0;
  for (const ForestDescription::Vote& vote : description.votes) {
    highest = std::max(highest, vote.target);
  }
  return attributes.integer("n_targets", checked_add(highest, 1));
}

/// An attribute that numbers one of the enumerators up to `last`.
template <class Enum>
Enum enumerator(const Attributes& attributes, std::string_view name, Enum fallback, Enum last) {
  const int64_t value = attributes.integer(name, static_cast<int64_t>(fallback));
  require(value >= 0 && value <= static_cast<int64_t>(last),
          "expected the attribute '{}' to be from 0 to {}, found {}", name,
          static_cast<int64_t>(last), value);
  return static_cast<Enum>(value);
}

Prepared prepare_ensemble(Attributes& attributes) {
  ForestDescription description = describe_trees_by_position(attributes);
  description.targets = target_count(attributes, description);
  description.aggregate =
      enumerator(attributes, "aggregate_function", Aggregate::kSum, Aggregate::kMax);
  const PostTransform transform =
      enumerator(attributes, "post_transform", PostTransform::kNone, PostTransform::kProbit);
  return std::make_shared<TreeRegressor>(TreeRegressor{{description, {}, attributes}, transform});
}

Prepared prepare_regressor(Attributes& attributes) {
  constexpr std::array kAggregates{Aggregate::kSum, Aggregate::kAverage, Aggregate::kMin,
                                   Aggregate::kMax};
  ForestDescription description = describe_trees_by_id(attributes, "target_");
  description.targets = target_count(attributes, description);
  description.aggregate =
      kAggregates[attributes.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  const std::vector<double> base_values = reals_or_tensor(attributes, "base_values");
  require(base_values.empty() || std::ssize(base_values) == description.targets,
          "expected {} base values, found {}", description.targets, base_values.size());
  return std::make_shared<TreeRegressor>(
      TreeRegressor{{description, base_values, attributes}, post_transform(attributes)});
}

void infer_regressor(ShapeContext& context) {
  const Ensemble& ensemble = context.attributes.prepared<TreeRegressor>().ensemble;
  context.output() =
      Type::tensor(DType::kFloat32, Dims{ensemble.infer_rows(context), ensemble.targets});
}

void infer_ensemble(ShapeContext& context) {
  context.require_float(0);
  infer_regressor(context);
  context.output().dtype = context.dtype(0);
}

void run_regressor(KernelContext& context) {
  const auto& regressor = context.attributes.prepared<TreeRegressor>();
  const Ensemble& ensemble = regressor.ensemble;
  const void* features = ensemble.read_features(context);
  const int64_t width = context.input(0).shape.back();
  auto* totals = context.stage<double>();
  const int64_t cost = ensemble.forest->cost() + ensemble.targets;
  context.pool.run_ranges(context.output().shape[0], cost, [&](Range rows, int) {
    double* part = totals + rows.begin * ensemble.targets;
    ensemble.evaluate(features, width, rows, part);
    transform_scores(regressor.transform, part, rows.size(), ensemble.targets);
  });
  context.commit(totals);
}

struct TreeClassifier {
  Classifier classifier;
  /// Has one target for each class, or one in all for two classes.
  Ensemble ensemble;
  /// Whether that one total is a probability rather than a margin.
  bool is_probability;
};

Prepared prepare_classifier(Attributes& attributes) {
  Classifier classifier(attributes, "classlabels_int64s");
  ForestDescription description = describe_trees_by_id(attributes, "class_");
  std::vector<double> base_values = reals_or_tensor(attributes, "base_values");
  require(std::ssize(base_values) <= classifier.classes(), "expected {} base values, found {}",
          classifier.classes(), base_values.size());
  // Converters write a model of two classes with votes for class 0 alone, and mean by them the
  // score of class 1. Only the signs of the weights tell what kind of score that is.
  const auto& votes = description.votes;
  const bool has_one_score =
      classifier.classes() == 2 && !votes.empty() &&
      std::all_of(votes.begin(), votes.end(), [](const auto& vote) { return vote.target == 0; });
  const bool is_probability =
      std::none_of(votes.begin(), votes.end(), [](const auto& vote) { return vote.weight < 0; });
  description.targets = has_one_score ? 1 : classifier.classes();
  base_values.resize(std::min<size_t>(base_values.size(), description.targets));
  return std::make_shared<TreeClassifier>(TreeClassifier{
      std::move(classifier), {description, base_values, attributes}, is_probability});
}

void infer_classifier(ShapeContext& context) {
  const auto& model = context.attributes.prepared<TreeClassifier>();
  model.classifier.infer(context, model.ensemble.infer_rows(context), model.classifier.classes());
}

void run_classifier(KernelContext& context) {
  const auto& model = context.attributes.prepared<TreeClassifier>();
  const Ensemble& ensemble = model.ensemble;
  const int64_t classes = model.classifier.classes();
  const int64_t targets = ensemble.targets;
  const void* features = ensemble.read_features(context);
  const int64_t width = context.input(0).shape.back();
  auto* all_totals = context.scratch<double>(checked_multiply(context.output().size(), targets));
  model.classifier.run(context, classes, ensemble.forest->cost(), [&](const auto& block) {
    double* totals = all_totals + block.rows.begin * targets;
    ensemble.evaluate(features, width, block.rows, totals);
    for (int64_t row = 0; row < block.rows.size(); ++row) {
      // Rounding before comparing keeps a tie a tie, although shares like 0.1 are not exact.
      float* scores = block.scores + row * classes;
      if (targets < classes) {
        model.classifier.write_pair(static_cast<float>(totals[row]), model.is_probability, scores);
      } else {
        std::copy_n(totals + row * classes, classes, scores);
      }
      block.winners[row] = highest_score(scores, classes);
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"ai.onnx.ml.TreeEnsemble",
     {1, 1},
     infer_ensemble,
     run_regressor,
     kAnyRank,
     kAnyCount,
     prepare_ensemble},
    {"ai.onnx.ml.TreeEnsembleClassifier",
     {1, 1, 2},
     infer_classifier,
     run_classifier,
     kAnyRank | kExactTypes,
     kAnyCount,
     prepare_classifier},
    {"ai.onnx.ml.TreeEnsembleRegressor",
     {1, 1},
     infer_regressor,
     run_regressor,
     kAnyRank | kExactTypes,
     kAnyCount,
     prepare_regressor},
});

}  // namespace

std::span<const OpDef> tree_ops() { return kOps; }

}  // namespace tiercel
