// SVMClassifier and SVMRegressor, in the layout of LIBSVM.
#include <algorithm>

#include "ops/ml/coupling.h"
#include "ops/ml/scores.h"
#include "ops/ml/svm_machine.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// Each thread's room is whole cache lines.
constexpr int64_t kLineFloats = 16;

void require_at_least(const Attributes& attributes, std::string_view name, int64_t count) {
  require(std::ssize(attributes.reals(name)) >= count,
          "expected the attribute '{}' to have {} entries, found {}", name, count,
          attributes.reals(name).size());
}

void erase_lists(Attributes& attributes) {
  attributes.erase("support_vectors");
  attributes.erase("coefficients");
}

struct SvmRegressor {
  SvmMachine machine;
  bool is_one_class;
  PostTransform transform;
};

Prepared prepare_regressor(Attributes& attributes) {
  const int64_t vectors = attributes.integer("n_supports", 0);
  require(vectors >= 0, "expected 0 or more support vectors, found {}", vectors);
  require_at_least(attributes, "coefficients", vectors);
  require_at_least(attributes, "rho", 1);
  SvmMachine machine = vectors == 0
                           ? SvmMachine(attributes, 1)
                           : SvmMachine(attributes, vectors, {SvmFunction{SvmTerm{{0, vectors}}}});
  erase_lists(attributes);
  return std::make_shared<SvmRegressor>(
      SvmRegressor{std::move(machine), attributes.flag("one_class"), post_transform(attributes)});
}

void infer_regressor(ShapeContext& context) {
  const SvmMachine& machine = context.attributes.prepared<SvmRegressor>().machine;
  context.output() = Type::tensor(DType::kFloat32, Dims{machine.infer_rows(context), 1});
}

void run_regressor(KernelContext& context) {
  const auto& model = context.attributes.prepared<SvmRegressor>();
  const SvmMachine& machine = model.machine;
  const auto* features = context.read<float>(0);
  const int64_t room = round_up(machine.vectors(), kLineFloats);
  auto* similarities = context.scratch<float>(context.pool.size() * room);
  auto* scores = context.output().as<float>();
  context.pool.run_ranges(context.output().size(), machine.cost(), [&](Range rows, int thread) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      machine.decide(features + row * machine.features(), similarities + thread * room,
                     scores + row);
      if (model.is_one_class) {
        scores[row] = scores[row] > 0 ? 1 : -1;
      }
    }
    transform_scores(model.transform, scores + rows.begin, rows.size(), 1);
  });
}

/// The support vectors of each class, which follow one another. Empty if there are none.
std::vector<Range> vectors_by_class(const Attributes& attributes, int64_t classes) {
  std::vector<Range> ranges;
  int64_t total = 0;
  for (const int64_t count : attributes.integers("vectors_per_class")) {
    require(count >= 0, "expected 0 or more support vectors for a class, found {}", count);
    ranges.push_back({total, checked_add(total, count)});
    total += count;
  }
  if (total == 0) {
    return {};
  }
  require(std::ssize(ranges) == classes && classes >= 2,
          "expected counts of support vectors for two classes or more, one for each of {} labels; "
          "found {}",
          classes, ranges.size());
  return ranges;
}

/// A function for each pair of classes. A vector has a coefficient for each class but its own.
SvmMachine pairwise_machine(const Attributes& attributes, const std::vector<Range>& by_class) {
  const int64_t classes = std::ssize(by_class);
  const int64_t vectors = by_class.back().end;
  require_at_least(attributes, "coefficients", checked_multiply(classes - 1, vectors));
  require_at_least(attributes, "rho", checked_multiply(classes, classes - 1) / 2);
  std::vector<SvmFunction> functions;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      functions.push_back({SvmTerm{by_class[i], (j - 1) * vectors + by_class[i].begin},
                           SvmTerm{by_class[j], i * vectors + by_class[j].begin}});
    }
  }
  return {attributes, vectors, std::move(functions)};
}

struct SvmClassifier {
  Classifier classifier;
  SvmMachine machine;
  /// Whether the functions compare pairs of classes, rather than score each class.
  bool is_pairwise;
  /// Platt's sigmoid for each pair. Empty unless the scores are probabilities.
  std::vector<Sigmoid> sigmoids = {};

  /// Without probabilities, the scores of more than two classes are those of their pairs.
  int64_t width() const {
    return sigmoids.empty() && classifier.classes() > 2 ? machine.size() : classifier.classes();
  }
};

Prepared prepare_classifier(Attributes& attributes) {
  Classifier classifier(attributes, "classlabels_ints");
  const std::vector<Range> by_class = vectors_by_class(attributes, classifier.classes());
  SvmMachine machine = by_class.empty() ? SvmMachine(attributes, classifier.classes())
                                        : pairwise_machine(attributes, by_class);
  SvmClassifier model{std::move(classifier), std::move(machine), !by_class.empty()};
  if (model.is_pairwise && !attributes.reals("prob_a").empty()) {
    require_at_least(attributes, "prob_a", model.machine.size());
    require_at_least(attributes, "prob_b", model.machine.size());
    for (int64_t pair = 0; pair < model.machine.size(); ++pair) {
      model.sigmoids.push_back(
          {attributes.reals("prob_a")[pair], attributes.reals("prob_b")[pair]});
    }
  }
  erase_lists(attributes);
  return std::make_shared<SvmClassifier>(std::move(model));
}

void infer_classifier(ShapeContext& context) {
  const auto& model = context.attributes.prepared<SvmClassifier>();
  model.classifier.infer(context, model.machine.infer_rows(context), model.width());
}

/// The first class that wins the most pairs. `votes` is room for a count for each class.
int64_t most_voted(const float* decisions, std::span<float> votes) {
  std::fill(votes.begin(), votes.end(), 0.0F);
  for (size_t i = 0; i < votes.size(); ++i) {
    for (size_t j = i + 1; j < votes.size(); ++j) {
      ++votes[*decisions++ > 0 ? i : j];
    }
  }
  return highest_score(votes.data(), std::ssize(votes));
}

void run_classifier(KernelContext& context) {
  const auto& model = context.attributes.prepared<SvmClassifier>();
  const SvmMachine& machine = model.machine;
  const int64_t classes = model.classifier.classes();
  const int64_t width = model.width();
  const auto* features = context.read<float>(0);
  const int64_t room = round_up(machine.vectors() + machine.size(), kLineFloats);
  const int64_t coupling = model.sigmoids.empty() ? 0 : coupling_room(classes);
  auto* rooms = context.scratch<float>(context.pool.size() * room);
  auto* coupling_rooms = context.scratch<double>(context.pool.size() * coupling);
  model.classifier.run(context, width, machine.cost() + coupling * 16, [&](const auto& block) {
    float* similarities = rooms + block.thread * room;
    float* decisions = similarities + machine.vectors();
    for (int64_t i = 0; i < block.rows.size(); ++i) {
      const std::span<float> scores(block.scores + i * width, width);
      machine.decide(features + (block.rows.begin + i) * machine.features(), similarities,
                     decisions);
      block.winners[i] = model.is_pairwise ? most_voted(decisions, scores.first(classes))
                                           : highest_score(decisions, classes);
      if (!model.sigmoids.empty()) {
        couple_pairs(model.sigmoids, decisions, coupling_rooms + block.thread * coupling, scores);
      } else if (machine.size() < width) {
        model.classifier.write_pair(decisions[0], false, scores.data());
      } else {
        std::copy_n(decisions, width, scores.begin());
      }
    }
  });
}

constexpr uint32_t kTraits = kAnyRank | kExactTypes;

constexpr auto kOps = std::to_array<OpDef>({
    {"ai.onnx.ml.SVMClassifier",
     {1, 1, 2},
     infer_classifier,
     run_classifier,
     kTraits,
     kAnyCount,
     prepare_classifier},
    {"ai.onnx.ml.SVMRegressor",
     {1, 1},
     infer_regressor,
     run_regressor,
     kTraits,
     kAnyCount,
     prepare_regressor},
});

}  // namespace

std::span<const OpDef> svm_ops() { return kOps; }

}  // namespace tiercel
