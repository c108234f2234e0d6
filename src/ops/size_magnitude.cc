#include "ops/size_magnitude.h"

#include <cmath>

namespace tiercel {
namespace {

constexpr double kLimit = 0x1p31;
/// What a free size is taken to be in an int32. An int64 has 32 bits to spare for sizes.
constexpr double kAssumedSize = 128;
/// Operands are shared, so a whole walk could take exponential time.
constexpr int kMaxVisits = 128;

double magnitude(Dim dim, double assumed_size, int& visits_left) {
  if (dim.is_number()) {
    return std::fabs(static_cast<double>(dim.number()));
  }
  const Expression& expression = *dim.expression();
  const bool is_sum = expression.kind == Expression::Kind::kSum;
  if (!is_sum && expression.kind != Expression::Kind::kProduct) {
    return assumed_size;
  }
  if (--visits_left < 0) {
    return kLimit;
  }
  const double left = magnitude(expression.left, assumed_size, visits_left);
  const double right = magnitude(expression.right, assumed_size, visits_left);
  return is_sum ? left + right : left * right;
}

}  // namespace

bool is_modest(Dim dim, DType dtype) {
  int visits_left = kMaxVisits;
  return magnitude(dim, dtype == DType::kInt64 ? 1 : kAssumedSize, visits_left) < kLimit;
}

}  // namespace tiercel
