#include "ops/ml/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace tiercel {
namespace {

/// About what one exponential costs, in simple operations.
constexpr int64_t kTransformCost = 16;

/// Winitzki's approximation, which is off by up to 0.2%. Other runtimes use it too, so it is what
/// models were checked with.
double probit(double probability) {
  constexpr double kShape = 0.147;
  const double x = 2 * probability - 1;
  const double log = std::log((1 - x) * (1 + x));
  const double offset = 2 / (std::numbers::pi * kShape) + log / 2;
  return std::copysign(std::sqrt(2 * (std::sqrt(offset * offset - log / kShape) - offset)), x);
}

/// Scores whose magnitude is at most `zero` take no part, unless all are such.
template <class T>
void softmax(std::span<T> scores, T zero) {
  const auto is_zero = [&](T score) { return std::abs(score) <= zero; };
  if (std::all_of(scores.begin(), scores.end(), is_zero)) {
    std::fill(scores.begin(), scores.end(), T{1} / static_cast<T>(scores.size()));
    return;
  }
  T highest = -std::numeric_limits<T>::infinity();
  for (const T score : scores) {
    highest = is_zero(score) ? highest : std::max(highest, score);
  }
  T sum = 0;
  for (T& score : scores) {
    score = is_zero(score) ? 0 : std::exp(score - highest);
    sum += score;
  }
  for (T& score : scores) {
    score /= sum;
  }
}

template <class T>
void transform_rows(PostTransform transform, T* scores, int64_t rows, int64_t width) {
  const std::span<T> all(scores, rows * width);
  switch (transform) {
    case PostTransform::kNone:
      return;
    case PostTransform::kLogistic:
      for (T& score : all) {
        score = 1 / (1 + std::exp(-score));
      }
      return;
    case PostTransform::kProbit:
      for (T& score : all) {
        score = static_cast<T>(probit(score));
      }
      return;
    default:
      const T zero = transform == PostTransform::kSoftmaxZero ? T{1e-7F} : T{-1};
      for (int64_t row = 0; row < rows; ++row) {
        softmax(all.subspan(row * width, width), zero);
      }
  }
}

}  // namespace

PostTransform post_transform(const Attributes& attributes) {
  return static_cast<PostTransform>(attributes.choice(
      "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

void transform_scores(PostTransform transform, float* scores, int64_t rows, int64_t width) {
  transform_rows(transform, scores, rows, width);
}

void transform_scores(PostTransform transform, double* scores, int64_t rows, int64_t width) {
  transform_rows(transform, scores, rows, width);
}

int64_t highest_score(const float* scores, int64_t count) {
  return std::max_element(scores, scores + count) - scores;
}

FeatureRows feature_rows(ShapeContext& context) {
  if (!context.type(0).shape) {
    return {context.late(), context.late()};
  }
  const Dims& shape = context.shape(0);
  require(shape.size() == 1 || shape.size() == 2,
          "expected features of the shape [rows, features] or [features], found {}", shape);
  return {shape.size() == 2 ? shape[0] : 1, shape.back()};
}

Classifier::Classifier(const Attributes& attributes, std::string_view integer_labels)
    : labels_(attribute_as_list(
          attributes, only_attribute(attributes, {integer_labels, "classlabels_strings"}))),
      transform_(post_transform(attributes)) {
  require(classes() > 0, "expected at least one class label, found none");
}

void Classifier::write_pair(float score, bool is_probability, float* pair) const {
  // The logistic and the softmax take log-odds, and the probit takes a probability.
  const bool complements = transform_ == PostTransform::kProbit ||
                           (transform_ == PostTransform::kNone && is_probability);
  pair[0] = complements ? 1 - score : -score;
  pair[1] = score;
}

void Classifier::infer(ShapeContext& context, Dim rows, int64_t width) const {
  context.output(0) = Type::tensor(labels_.dtype(), Dims{rows});
  if (context.output_count() > 1) {
    context.output(1) = Type::tensor(DType::kFloat32, Dims{rows, width});
  }
}

void Classifier::run(KernelContext& context, int64_t width, int64_t cost,
                     FunctionRef<void(const Block&)> model) const {
  const Operand& labels = context.output(0);
  const int64_t rows = labels.size();
  auto* winners = context.scratch<int64_t>(rows);
  float* scores = context.outputs.size() > 1
                      ? context.output(1).as<float>()
                      : context.scratch<float>(checked_multiply(rows, width));
  context.pool.run_ranges(rows, cost + width * kTransformCost, [&](Range range, int thread) {
    const Block block{range, thread, winners + range.begin, scores + range.begin * width};
    model(block);
    transform_scores(transform_, block.scores, range.size(), width);
    labels_.gather({block.winners, static_cast<size_t>(range.size())}, labels.at(range.begin));
  });
}

}  // namespace tiercel
