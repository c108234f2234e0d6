// A size that is either a number or an expression over the sizes of a graph's inputs.
//
// Shape rules are written once, over Dim. With numbers, every operation here is plain checked
// arithmetic and allocates nothing, which is how the same rules serve at run time.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/small_vector.h"
#include "tensor/sizes.h"

namespace tiercel {

struct Expression;

class Dim {
 public:
  constexpr Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(Expression& expression) : expression_(&expression) {}

  bool is_number() const { return expression_ == nullptr; }
  /// Only for numbers.
  int64_t number() const { return value_; }
  Expression* expression() const { return expression_; }

  /// Whether the size depends on data, so that it is not known when a run starts.
  bool is_late() const;
  /// Whether it is known to be 0 or more.
  bool is_non_negative() const;

  /// The value, given the result of `DimPool::evaluate`. Not for late sizes.
  int64_t evaluate(std::span<const int64_t> values) const;

  /// Expressions are interned, so equal Dims are equal in every run. Unequal ones may be too.
  bool operator==(const Dim&) const = default;

 private:
  int64_t value_ = 0;
  Expression* expression_ = nullptr;
};

using Dims = SmallVector<Dim>;

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// Division by zero gives 0; the shape rule that divides reports it.
Dim floor_div(Dim a, Dim b);
/// `b` must be positive.
Dim ceil_div(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// The size of two broadcast axes, supposing that they are compatible.
Dim broadcast(Dim a, Dim b);
/// `a`, or `b` where `a` is 0.
Dim unless_zero(Dim a, Dim b);
Dim product(std::span<const Dim> dims);

/// False only if the two are known to differ. Shape rules check with this, and so decide at run
/// time what they cannot at compile time.
inline bool may_equal(Dim a, Dim b) { return !a.is_number() || !b.is_number() || a == b; }
inline bool may_be_at_least(Dim a, int64_t bound) { return !a.is_number() || a.number() >= bound; }

bool all_numbers(const Dims& dims);
bool any_late(const Dims& dims);
/// Only for numbers.
Sizes to_sizes(const Dims& dims);

std::string to_string(Dim dim);

class DimPool;

struct Expression {
  enum class Kind {
    kInput,  ///< The size of an axis of a graph input.
    kLate,   ///< A size that only running the node reveals.
    kSum,
    kProduct,
    kQuotient,
    kMin,
    kMax,
    kBroadcast,
    kUnlessZero,
  };

  Kind kind = Kind::kLate;
  Dim left = {};
  Dim right = {};
  std::string name = {};
  DimPool* pool = nullptr;
  size_t index = 0;
  bool late = false;
  bool non_negative = false;
};

/// Owns the expressions of one graph. Operands precede their uses, so one pass evaluates all.
class DimPool {
 public:
  DimPool() = default;
  DimPool(const DimPool&) = delete;
  DimPool& operator=(const DimPool&) = delete;

  /// A new symbol. Real models give one name to sizes that differ, so names are only for show.
  Dim input(std::string name);
  Dim late();
  Dim intern(Expression::Kind kind, Dim left, Dim right);

  size_t size() const { return expressions_.size(); }

  /// Computes all expressions. `values` has an entry for each, with those of input symbols set.
  /// Arithmetic saturates, since the shape rules report sizes that make no sense.
  void evaluate(std::span<int64_t> values) const;

 private:
  using Key = std::tuple<Expression::Kind, Expression*, int64_t, Expression*, int64_t>;
  Dim add(Expression expression);

  std::deque<Expression> expressions_;
  std::map<Key, Dim> interned_;
};

}  // namespace tiercel

template <>
struct fmt::formatter<tiercel::Dim> : tiercel::ToStringFormatter {};
