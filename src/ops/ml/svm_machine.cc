#include "ops/ml/svm_machine.h"

#include <cmath>
#include <numeric>

#include "ops/ml/panels.h"
#include "ops/ml/scores.h"

namespace tiercel {

SvmMachine::SvmMachine(const Attributes& attributes, int64_t functions) {
  const std::span<const float> rho = attributes.reals("rho");
  require(!rho.empty(), "expected the attribute 'rho' to have an entry, found none");
  offsets_.assign(functions, rho[0]);
  pack(attributes.reals("coefficients"), functions);
}

SvmMachine::SvmMachine(const Attributes& attributes, int64_t vectors,
                       std::vector<SvmFunction> functions)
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
  if (attributes.flag(kTakesProducts)) {
    vectors_ = vectors;
    features_ = vectors;
    return;
  }
  const std::span<const float> support_vectors = attributes.reals("support_vectors");
  pack(support_vectors, vectors);
  if (kernel_ == KernelType::kLinear && size() <= vectors) {
    collapse(support_vectors);
  }
}

Dim SvmMachine::infer_rows(ShapeContext& context) const {
  const FeatureRows input = feature_rows(context);
  require(may_equal(input.features, features_), "expected {} features, found {}", features_,
          input.features);
  return input.rows;
}

void SvmMachine::decide(const float* row, float* similarities, float* decisions) const {
  compare(row, similarities);
  for (int64_t i = 0; i < size(); ++i) {
    const double sum = functions_.empty() ? similarities[i]
                                          : weigh(functions_[i][0], similarities) +
                                                weigh(functions_[i][1], similarities);
    decisions[i] = static_cast<float>(sum + offsets_[i]);
  }
}

void SvmMachine::pack(std::span<const float> vectors, int64_t count) {
  require(!vectors.empty() && vectors.size() % count == 0,
          "expected {} vectors of one length, found {} numbers", count, vectors.size());
  vectors_ = count;
  features_ = std::ssize(vectors) / count;
  packed_ = std::vector<float>(Panels<float>::packed_size(count, features_));
  Panels<float>::pack(vectors.data(), count, features_, packed_.data());
}

/// With a linear kernel, the vectors of each function add up to one.
void SvmMachine::collapse(std::span<const float> support_vectors) {
  std::vector<float> weights;
  for (const SvmFunction& function : functions_) {
    std::vector<double> sums(features_);
    for (const auto& [vectors, first_coefficient] : function) {
      for (int64_t i = 0; i < vectors.size(); ++i) {
        const double coefficient = coefficients_[first_coefficient + i];
        for (int64_t feature = 0; feature < features_; ++feature) {
          sums[feature] += coefficient * support_vectors[(vectors.begin + i) * features_ + feature];
        }
      }
    }
    weights.insert(weights.end(), sums.begin(), sums.end());
  }
  pack(weights, size());
  functions_.clear();
  coefficients_.clear();
}

void SvmMachine::compare(const float* row, float* similarities) const {
  const Panels<float> panels{packed_.data(), vectors_, features_};
  const float* measures = similarities;
  if (packed_.empty()) {
    measures = row;
  } else if (kernel_ == KernelType::kRadial) {
    panels.squared_distances(row, similarities);
  } else {
    panels.dot_products(row, similarities);
  }
  const auto apply = [&](float scale, float shift, const auto& function) {
    std::transform(measures, measures + vectors_, similarities,
                   [&](float measure) { return function(scale * measure + shift); });
  };
  if (kernel_ == KernelType::kRadial) {
    apply(-gamma_, 0, [](float x) { return std::exp(x); });
  } else if (kernel_ == KernelType::kSigmoid) {
    apply(gamma_, shift_, [](float x) { return std::tanh(x); });
  } else if (kernel_ == KernelType::kPolynomial) {
    // For the usual degrees, pow would take most of the time.
    if (degree_ == 2) {
      apply(gamma_, shift_, [](float x) { return x * x; });
    } else if (degree_ == 3) {
      apply(gamma_, shift_, [](float x) { return x * x * x; });
    } else {
      apply(gamma_, shift_, [&](float x) { return std::pow(x, degree_); });
    }
  }
}

/// In double, because large coefficients of both signs nearly cancel.
double SvmMachine::weigh(const SvmTerm& term, const float* similarities) const {
  const float* first = similarities + term.vectors.begin;
  return std::transform_reduce(first, first + term.vectors.size(),
                               coefficients_.data() + term.first_coefficient, 0.0);
}

}  // namespace tiercel
