// An activation function as plain data, which graph rewrites and microkernels both speak of.
#pragma once

#include <limits>

namespace tiercel {

enum class ActivationKind {
  kClamp,        ///< min(max(x, alpha), beta)
  kLeakyRelu,    ///< x < 0 ? alpha * x : x
  kHardSigmoid,  ///< clamp(alpha * x + beta, 0, 1)
  kHardSwish,    ///< x * clamp(x / 6 + 1 / 2, 0, 1)
  kSigmoid,
  kSwish,  ///< x * sigmoid(alpha * x)
  kTanh,
  kExp,
  // No device is given those from here on.
  kGelu,      ///< x * (1 + erf(x / sqrt(2))) / 2
  kTanhGelu,  ///< Its approximation by a tanh
  kElu,       ///< beta * (x < 0 ? alpha * (exp(x) - 1) : x)
  kMish,      ///< x * tanh(log(1 + exp(x)))
};

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The default, a clamp without bounds, changes nothing. Every kind passes NaN on.
struct Activation {
  ActivationKind kind = ActivationKind::kClamp;
  float alpha = -kInfinity;
  float beta = kInfinity;

  bool operator==(const Activation&) const = default;
  bool is_identity() const { return *this == Activation{}; }
};

}  // namespace tiercel
