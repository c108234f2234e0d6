// The decision functions of a support vector machine, which share one set of support vectors.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/integer.h"
#include "ops/shape_context.h"

namespace tiercel {

/// A run of support vectors, and where their coefficients start.
struct SvmTerm {
  Range vectors;
  int64_t first_coefficient = 0;
};

/// Adds up two terms: one for each class of a pair.
using SvmFunction = std::array<SvmTerm, 2>;

class SvmMachine {
 public:
  /// One function for each row of the coefficients, which are weights of the features.
  SvmMachine(const Attributes& attributes, int64_t functions);

  /// The caller has checked that the functions find their coefficients, and each an entry of `rho`.
  SvmMachine(const Attributes& attributes, int64_t vectors, std::vector<SvmFunction> functions);

  /// The number of functions.
  int64_t size() const { return std::ssize(offsets_); }
  /// The length of a row of the node's input.
  int64_t features() const { return features_; }
  int64_t vectors() const { return vectors_; }
  /// About how many simple operations a row takes.
  int64_t cost() const { return std::ssize(packed_) + 16 * vectors_ + std::ssize(coefficients_); }

  Dim infer_rows(ShapeContext& context) const;

  /// `similarities` is room for a number for each vector.
  void decide(const float* row, float* similarities, float* decisions) const;

 private:
  enum class KernelType { kLinear, kPolynomial, kRadial, kSigmoid };

  void pack(std::span<const float> vectors, int64_t count);
  void collapse(std::span<const float> support_vectors);
  void compare(const float* row, float* similarities) const;
  double weigh(const SvmTerm& term, const float* similarities) const;

  KernelType kernel_ = KernelType::kLinear;
  float gamma_ = 0;
  float shift_ = 0;
  float degree_ = 0;
  int64_t vectors_ = 0;
  int64_t features_ = 0;
  std::vector<float> packed_;  // Empty if a row holds the products with the vectors already.
  std::vector<SvmFunction> functions_;  // Empty if each function is the product with one vector.
  std::vector<double> coefficients_;
  std::vector<float> offsets_;
};

}  // namespace tiercel
