// SVMClassifier and SVMRegressor, in the layout of LIBSVM.
#include <cmath>
#include <numeric>

#include "ops/ml/coupling.h"
#include "ops/ml/panels.h"
#include "ops/ml/scores.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

enum class KernelType { kLinear, kPolynomial, kRadial, kSigmoid };

/// A run of support vectors, and where their coefficients start.
struct Term {
  Range vectors;
  int64_t first_coefficient = 0;
};

/// A decision function adds up two terms: one for each class of a pair.
using Terms = std::array<Term, 2>;

/// Some decision functions over one set of support vectors.
class Machine {
 public:
  /// One function for each row of the coefficients, which are weights of the features.
  Machine(const Attributes& attributes, int64_t functions) {
    const std::span<const float> rho = attributes.reals("rho");
    require(!rho.empty(), "expected the attribute 'rho' to have an entry, found none");
    offsets_.assign(functions, rho[0]);
    pack(attributes.reals("coefficients"), functions);
  }

  Machine(const Attributes& attributes, int64_t vectors, std::vector<Terms> functions)
      : kernel_(static_cast<KernelType>(
            attributes.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}))),
        functions_(std::move(functions)) {
    const std::span<const float> rho = attributes.reals("rho");
    offsets_.assign(rho.begin(), rho.begin() + std::ssize(functions_));
    const std::span<const float> coefficients = attributes.reals("coefficients");
    coefficients_.assign(coefficients.begin(), coefficients.end());
    if (const std::span<const float> given = attributes.reals("kernel_params"); !given.empty()) {
      require(given.size() == 3, "expected 3 kernel parameters, found {}", given.size());
      gamma_ = given[0];
      shift_ = given[1];
      degree_ = given[2];
    }
    const std::span<const float> support_vectors = attributes.reals("support_vectors");
    pack(support_vectors, vectors);
    if (kernel_ == KernelType::kLinear && size() <= vectors) {
      collapse(support_vectors);
    }
  }

  int64_t size() const { return std::ssize(offsets_); }
  int64_t features() const { return features_; }
  int64_t vectors() const { return vectors_; }
  int64_t cost() const { return vectors_ * (features_ + 16) + std::ssize(coefficients_); }

  Dim infer_rows(ShapeContext& context) const {
    const FeatureRows input = feature_rows(context);
    require(may_equal(input.features, features_), "expected {} features, found {}", features_,
            input.features);
    return input.rows;
  }

  /// `similarities` is room for a number for each vector.
  void decide(const float* row, float* similarities, float* decisions) const {
    compare(row, {similarities, static_cast<size_t>(vectors_)});
    for (int64_t i = 0; i < size(); ++i) {
      const double sum = functions_.empty() ? similarities[i]
                                            : weigh(functions_[i][0], similarities) +
                                                  weigh(functions_[i][1], similarities);
      decisions[i] = static_cast<float>(sum + offsets_[i]);
    }
  }

 private:
  void pack(std::span<const float> vectors, int64_t count) {
    require(!vectors.empty() && vectors.size() % count == 0,
            "expected {} vectors of one length, found {} numbers", count, vectors.size());
    vectors_ = count;
    features_ = std::ssize(vectors) / count;
    packed_.resize(Panels<float>::packed_size(count, features_));
    Panels<float>::pack(vectors.data(), count, features_, packed_.data());
  }

  /// With a linear kernel, the vectors of each function add up to one.
  void collapse(std::span<const float> support_vectors) {
    std::vector<float> weights;
    for (const Terms& function : functions_) {
      std::vector<double> sums(features_);
      for (const auto& [vectors, first_coefficient] : function) {
        for (int64_t i = 0; i < vectors.size(); ++i) {
          const double coefficient = coefficients_[first_coefficient + i];
          for (int64_t feature = 0; feature < features_; ++feature) {
            sums[feature] +=
                coefficient * support_vectors[(vectors.begin + i) * features_ + feature];
          }
        }
      }
      weights.insert(weights.end(), sums.begin(), sums.end());
    }
    pack(weights, size());
    packed_.shrink_to_fit();
    functions_.clear();
    coefficients_.clear();
  }

  float power(float base) const {
    // The usual degrees, for which pow would take most of the time.
    if (degree_ == 2 || degree_ == 3) {
      return degree_ == 2 ? base * base : base * base * base;
    }
    return std::pow(base, degree_);
  }

  void compare(const float* row, std::span<float> similarities) const {
    const Panels<float> panels{packed_.data(), vectors_, features_};
    if (kernel_ == KernelType::kRadial) {
      panels.squared_distances(row, similarities.data());
      for (float& value : similarities) {
        value = std::exp(-gamma_ * value);
      }
      return;
    }
    panels.dot_products(row, similarities.data());
    if (kernel_ != KernelType::kLinear) {
      for (float& value : similarities) {
        const float scaled = gamma_ * value + shift_;
        value = kernel_ == KernelType::kSigmoid ? std::tanh(scaled) : power(scaled);
      }
    }
  }

  /// In double, because large coefficients of both signs nearly cancel.
  double weigh(const Term& term, const float* similarities) const {
    const float* first = similarities + term.vectors.begin;
    return std::transform_reduce(first, first + term.vectors.size(),
                                 coefficients_.data() + term.first_coefficient, 0.0);
  }

  KernelType kernel_ = KernelType::kLinear;
  float gamma_ = 0;
  float shift_ = 0;
  float degree_ = 0;
  int64_t vectors_ = 0;
  int64_t features_ = 0;
  std::vector<float> packed_;
  std::vector<Terms> functions_;  // Empty if each function is the product with one vector.
  std::vector<double> coefficients_;
  std::vector<float> offsets_;
};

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
  Machine machine;
  bool is_one_class;
  PostTransform transform;
};

Prepared prepare_regressor(Attributes& attributes) {
  const int64_t vectors = attributes.integer("n_supports", 0);
  require(vectors >= 0, "expected 0 or more support vectors, found {}", vectors);
  require_at_least(attributes, "coefficients", vectors);
  require_at_least(attributes, "rho", 1);
  Machine machine = vectors == 0 ? Machine(attributes, 1)
                                 : Machine(attributes, vectors, {Terms{Term{{0, vectors}}}});
  erase_lists(attributes);
  return std::make_shared<SvmRegressor>(
      SvmRegressor{std::move(machine), attributes.flag("one_class"), post_transform(attributes)});
}

void infer_regressor(ShapeContext& context) {
  const Machine& machine = context.attributes.prepared<SvmRegressor>().machine;
  context.output() = Type::tensor(DType::kFloat32, Dims{machine.infer_rows(context), 1});
}

void run_regressor(KernelContext& context) {
  const auto& model = context.attributes.prepared<SvmRegressor>();
  const Machine& machine = model.machine;
  const auto* features = context.read<float>(0);
  const int64_t room = round_up(machine.vectors(), Panels<float>::kWidth);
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
Machine pairwise_machine(const Attributes& attributes, const std::vector<Range>& by_class) {
  const int64_t classes = std::ssize(by_class);
  const int64_t vectors = by_class.back().end;
  require_at_least(attributes, "coefficients", checked_multiply(classes - 1, vectors));
  require_at_least(attributes, "rho", checked_multiply(classes, classes - 1) / 2);
  std::vector<Terms> functions;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      functions.push_back({Term{by_class[i], (j - 1) * vectors + by_class[i].begin},
                           Term{by_class[j], i * vectors + by_class[j].begin}});
    }
  }
  return {attributes, vectors, std::move(functions)};
}

struct SvmClassifier {
  Classifier classifier;
  Machine machine;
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
  Machine machine = by_class.empty() ? Machine(attributes, classifier.classes())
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
  const Machine& machine = model.machine;
  const int64_t classes = model.classifier.classes();
  const int64_t width = model.width();
  const auto* features = context.read<float>(0);
  const int64_t room = round_up(machine.vectors() + machine.size(), Panels<float>::kWidth);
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
