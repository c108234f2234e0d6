#include "ir/dim.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/integer.h"

namespace tiercel {
namespace {

using Kind = Expression::Kind;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

Dim make(Kind kind, Dim left, Dim right) {
  return (left.is_number() ? right : left).expression()->pool->intern(kind, left, right);
}

/// The canonical order of a commutative operation: numbers last, older expressions first.
void put_in_order(Dim& a, Dim& b) {
  if (a.is_number() || (!b.is_number() && b.expression()->index < a.expression()->index)) {
    std::swap(a, b);
  }
}

/// A Dim as a base combined with a number.
struct Split {
  Dim base;
  int64_t number;
};

Split split(Dim dim, Kind kind, int64_t neutral) {
  if (dim.is_number()) {
    return {neutral, dim.number()};
  }
  const Expression& expression = *dim.expression();
  if (expression.kind == kind && expression.right.is_number()) {
    return {expression.left, expression.right.number()};
  }
  return {dim, neutral};
}

/// Sums and products keep their one number outermost, where it folds with the next.
Dim combine(Kind kind, Dim a, Dim b, int64_t number, int64_t neutral) {
  put_in_order(a, b);
  const Dim base = b.is_number() ? a : make(kind, a, b);
  return number == neutral ? base : make(kind, base, number);
}

int64_t apply(Kind kind, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (kind) {
    case Kind::kSum:
      return __builtin_add_overflow(a, b, &result) ? (a < 0 ? -kLargest : kLargest) : result;
    case Kind::kProduct:
      return __builtin_mul_overflow(a, b, &result) ? ((a < 0) != (b < 0) ? -kLargest : kLargest)
                                                   : result;
    case Kind::kQuotient:
      return b == 0 ? 0 : floor_div(std::max(a, -kLargest), b);
    case Kind::kMin:
      return std::min(a, b);
    case Kind::kMax:
      return std::max(a, b);
    case Kind::kBroadcast:
      return a == 1 ? b : a;
    default:
      return a == 0 ? b : a;
  }
}

/// Whether `whole` is `part`, perhaps broadcast with other sizes. It looks only a few levels deep.
bool includes(Dim whole, Dim part, int depth = 3) {
  if (whole == part || whole.is_number() || depth == 0) {
    return whole == part;
  }
  const Expression& expression = *whole.expression();
  return expression.kind == Kind::kBroadcast && (includes(expression.left, part, depth - 1) ||
                                                 includes(expression.right, part, depth - 1));
}

std::string describe(Dim dim, int depth) {
  if (dim.is_number()) {
    return std::to_string(dim.number());
  }
  const Expression& expression = *dim.expression();
  if (expression.kind == Kind::kInput || expression.kind == Kind::kLate) {
    return expression.name.empty() ? "?" : expression.name;
  }
  if (depth == 0) {
    return "...";  // Shared operands would make the whole text grow exponentially.
  }
  // In the order of Kind, from kSum.
  constexpr auto kForms =
      std::to_array<std::string_view>({"({} + {})", "({} * {})", "({} / {})", "min({}, {})",
                                       "max({}, {})", "broadcast({}, {})", "({} or {})"});
  const size_t form = static_cast<size_t>(expression.kind) - static_cast<size_t>(Kind::kSum);
  return fmt::format(fmt::runtime(kForms.at(form)), describe(expression.left, depth - 1),
                     describe(expression.right, depth - 1));
}

}  // namespace

bool Dim::is_late() const { return !is_number() && expression_->late; }

bool Dim::is_non_negative() const { return is_number() ? value_ >= 0 : expression_->non_negative; }

int64_t Dim::evaluate(std::span<const int64_t> values) const {
  return is_number() ? value_ : values[expression_->index];
}

Dim operator+(Dim a, Dim b) {
  if (a.is_number() && b.is_number()) {
    return checked_add(a.number(), b.number());
  }
  const Split left = split(a, Kind::kSum, 0);
  const Split right = split(b, Kind::kSum, 0);
  return combine(Kind::kSum, left.base, right.base, checked_add(left.number, right.number), 0);
}

Dim operator-(Dim a, Dim b) {
  if (a == b) {
    return 0;
  }
  const Split left = split(a, Kind::kSum, 0);
  const Split right = split(b, Kind::kSum, 0);
  const auto with_numbers = [&](Dim rest) { return rest + left.number + Dim(right.number) * -1; };
  if (left.base == right.base) {
    return with_numbers(0);
  }
  // The length of a cache is often found again as all positions less the new ones.
  const Expression* sum = left.base.expression();
  if (sum != nullptr && sum->kind == Kind::kSum &&
      (sum->left == right.base || sum->right == right.base)) {
    return with_numbers(sum->left == right.base ? sum->right : sum->left);
  }
  return with_numbers(left.base + right.base * -1);
}

Dim operator*(Dim a, Dim b) {
  if (a.is_number() && b.is_number()) {
    return checked_multiply(a.number(), b.number());
  }
  const Split left = split(a, Kind::kProduct, 1);
  const Split right = split(b, Kind::kProduct, 1);
  const int64_t factor = checked_multiply(left.number, right.number);
  return factor == 0 ? Dim(0) : combine(Kind::kProduct, left.base, right.base, factor, 1);
}

Dim floor_div(Dim a, Dim b) {
  if (a.is_number() && b.is_number()) {
    return apply(Kind::kQuotient, a.number(), b.number());
  }
  const Split dividend = split(a, Kind::kProduct, 1);
  if (b.is_number() && b.number() > 0 && dividend.number % b.number() == 0) {
    return dividend.base * (dividend.number / b.number());
  }
  return make(Kind::kQuotient, a, b);
}

Dim ceil_div(Dim a, Dim b) { return b == 1 ? a : floor_div(a - 1, b) + 1; }

Dim min(Dim a, Dim b) {
  if (a.is_number() && b.is_number()) {
    return std::min(a.number(), b.number());
  }
  put_in_order(a, b);
  if (a == b || b == kLargest) {
    return a;
  }
  const bool b_is_least = b.is_number() && b.number() <= 0 && a.is_non_negative();
  return b_is_least ? b : make(Kind::kMin, a, b);
}

Dim max(Dim a, Dim b) {
  if (a.is_number() && b.is_number()) {
    return std::max(a.number(), b.number());
  }
  put_in_order(a, b);
  const bool b_is_least = b.is_number() && b.number() <= 0 && a.is_non_negative();
  return a == b || b_is_least ? a : make(Kind::kMax, a, b);
}

Dim broadcast(Dim a, Dim b) {
  if (a == b || b == 1) {
    return a;
  }
  if (a == 1) {
    return b;
  }
  put_in_order(a, b);
  if (b.is_number()) {
    return b;
  }
  // So many rows of a table as there are positions, unless the table is too short.
  const Split bounded = split(b, Kind::kMin, 0);
  if (bounded.base == a && bounded.number > 0) {
    return a;
  }
  return includes(b, a) ? b : make(Kind::kBroadcast, a, b);
}

Dim unless_zero(Dim a, Dim b) {
  if (a.is_number()) {
    return a == 0 ? b : a;
  }
  // What is broadcast with 0 is 0, and multiples of one size are 0 together.
  const bool are_multiples = split(a, Kind::kProduct, 1).base == split(b, Kind::kProduct, 1).base;
  return includes(b, a) || are_multiples || b == 0 ? a : make(Kind::kUnlessZero, a, b);
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) {
    result = result * dim;
  }
  return result;
}

bool all_numbers(const Dims& dims) {
  return std::all_of(dims.begin(), dims.end(), [](Dim dim) { return dim.is_number(); });
}

bool any_late(const Dims& dims) {
  return std::any_of(dims.begin(), dims.end(), [](Dim dim) { return dim.is_late(); });
}

Sizes to_sizes(const Dims& dims) {
  Sizes sizes;
  for (const Dim dim : dims) {
    sizes.push_back(dim.number());
  }
  return sizes;
}

std::string to_string(Dim dim) { return describe(dim, 6); }

Dim DimPool::add(Expression expression) {
  expression.pool = this;
  expression.index = expressions_.size();
  return Dim(expressions_.emplace_back(std::move(expression)));
}

Dim DimPool::input(std::string name) {
  return add({.kind = Kind::kInput, .name = std::move(name), .non_negative = true});
}

Dim DimPool::late() { return add({.kind = Kind::kLate, .late = true, .non_negative = true}); }

Dim DimPool::intern(Kind kind, Dim left, Dim right) {
  const auto [entry, is_new] = interned_.try_emplace(
      Key{kind, left.expression(), left.number(), right.expression(), right.number()});
  if (is_new) {
    const bool non_negative = kind == Kind::kMax
                                  ? left.is_non_negative() || right.is_non_negative()
                                  : left.is_non_negative() && right.is_non_negative();
    entry->second = add({.kind = kind,
                         .left = left,
                         .right = right,
                         .late = left.is_late() || right.is_late(),
                         .non_negative = non_negative});
  }
  return entry->second;
}

void DimPool::evaluate(std::span<int64_t> values) const {
  for (const Expression& expression : expressions_) {
    if (expression.kind != Kind::kInput && !expression.late) {
      values[expression.index] = apply(expression.kind, expression.left.evaluate(values),
                                       expression.right.evaluate(values));
    }
  }
}

}  // namespace tiercel
