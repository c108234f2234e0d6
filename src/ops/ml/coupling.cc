#include "ops/ml/coupling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tiercel {
namespace {

constexpr double kLeastProbability = 1e-7;
constexpr double kTolerance = 0.005;
constexpr int64_t kLeastIterations = 100;

/// The matrix Q for which p'Qp measures how far p disagrees with the pairs' probabilities.
void fill_disagreement(std::span<const Sigmoid> sigmoids, const float* decisions, int64_t classes,
                       double* matrix) {
  std::fill_n(matrix, classes * classes, 0.0);
  size_t pair = 0;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      const double exponent =
          double{sigmoids[pair].slope} * decisions[pair] + sigmoids[pair].offset;
      const double wins =
          std::clamp(1 / (1 + std::exp(exponent)), kLeastProbability, 1 - kLeastProbability);
      const double loses = 1 - wins;
      matrix[i * classes + i] += loses * loses;
      matrix[j * classes + j] += wins * wins;
      matrix[i * classes + j] = -wins * loses;
      matrix[j * classes + i] = -wins * loses;
    }
  }
}

}  // namespace

void couple_pairs(std::span<const Sigmoid> sigmoids, const float* decisions, double* room,
                  std::span<float> probabilities) {
  const int64_t classes = std::ssize(probabilities);
  const std::span<double> estimate(room, classes);
  const std::span<double> gradient(room + classes, classes);
  double* matrix = room + 2 * classes;
  fill_disagreement(sigmoids, decisions, classes, matrix);
  const auto dot_estimate = [&](const double* vector) {
    return std::inner_product(estimate.begin(), estimate.end(), vector, 0.0);
  };
  std::fill(estimate.begin(), estimate.end(), 1.0 / static_cast<double>(classes));
  for (int64_t iteration = 0; iteration < std::max(kLeastIterations, classes); ++iteration) {
    for (int64_t i = 0; i < classes; ++i) {
      gradient[i] = dot_estimate(matrix + i * classes);
    }
    // At the minimum, every entry of the gradient equals the disagreement.
    double disagreement = dot_estimate(gradient.data());
    if (std::all_of(gradient.begin(), gradient.end(), [&](double entry) {
          return std::abs(entry - disagreement) < kTolerance / static_cast<double>(classes);
        })) {
      break;
    }
    for (int64_t i = 0; i < classes; ++i) {
      const double* row = matrix + i * classes;
      const double change = (disagreement - gradient[i]) / row[i];
      const double scale = 1 / (1 + change);
      estimate[i] += change;
      disagreement = (disagreement + change * (change * row[i] + 2 * gradient[i])) * scale * scale;
      for (int64_t j = 0; j < classes; ++j) {
        gradient[j] = (gradient[j] + change * row[j]) * scale;
        estimate[j] *= scale;
      }
    }
  }
  std::copy(estimate.begin(), estimate.end(), probabilities.begin());
}

}  // namespace tiercel
