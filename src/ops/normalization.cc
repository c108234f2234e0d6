// Operators that rescale the lines along one axis: Softmax, LpNormalization and LRN. They compute
// in double.
#include <cmath>
#include <utility>

#include "ops/elementwise.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// The elements of an array along one axis, with the other positions fixed.
template <class T>
struct Line {
  const T* input;
  T* output;
  int64_t length;
  int64_t stride;

  double operator[](int64_t i) const { return input[i * stride]; }
  void set(int64_t i, double value) const { output[i * stride] = static_cast<T>(value); }
};

/// Calls the generic `visit` with each line from the first input to the output.
template <class Visit>
void for_each_line(KernelContext& context, AroundAxis shape, const Visit& visit) {
  with_float_type(context.input(0).dtype, [&]<class T>(T) {
    const T* input = context.read<T>(0);
    T* output = context.stage<T>();
    context.pool.run_ranges(shape.outer * shape.inner, 8 * shape.length, [&](Range range, int) {
      for (int64_t index = range.begin; index < range.end; ++index) {
        const int64_t outer = index / shape.inner;
        const int64_t offset = outer * shape.length * shape.inner + index % shape.inner;
        visit(Line<T>{input + offset, output + offset, shape.length, shape.inner});
      }
    });
    context.commit(output);
  });
}

void infer_along_axis(ShapeContext& context) {
  infer_like_float_input(context);
  normalize_axis(context.attributes.integer("axis", -1), context.shape(0).size());
}

AroundAxis lines_along_axis(const KernelContext& context) {
  const Sizes& shape = context.input(0).shape;
  return around_axis(shape, normalize_axis(context.attributes.integer("axis", -1), shape.size()));
}

template <bool kLogarithm>
void run_softmax(KernelContext& context) {
  for_each_line(context, lines_along_axis(context), [](const auto& line) {
    double largest = line[0];
    for (int64_t i = 1; i < line.length; ++i) {
      largest = larger(largest, line[i]);
    }
    // The largest one's term of 1 is left out, so that it does not swallow tiny ones.
    double others = 0;
    bool has_passed_largest = false;
    for (int64_t i = 0; i < line.length; ++i) {
      const double exponent = line[i] - largest;
      others += exponent == 0 && !std::exchange(has_passed_largest, true) ? 0 : std::exp(exponent);
    }
    const double log_sum = std::log1p(others);
    for (int64_t i = 0; i < line.length; ++i) {
      const double logarithm = line[i] - largest - log_sum;
      line.set(i, kLogarithm ? logarithm : std::exp(logarithm));
    }
  });
}

void infer_lp_norm(ShapeContext& context) {
  infer_along_axis(context);
  const int64_t p = context.attributes.integer("p", 2);
  require(p == 1 || p == 2, "expected p to be 1 or 2, found {}", p);
}

void run_lp_norm(KernelContext& context) {
  const bool squares = context.attributes.integer("p", 2) == 2;
  for_each_line(context, lines_along_axis(context), [&](const auto& line) {
    double sum = 0;
    for (int64_t i = 0; i < line.length; ++i) {
      sum += squares ? line[i] * line[i] : std::fabs(line[i]);
    }
    const double norm = squares ? std::sqrt(sum) : sum;
    for (int64_t i = 0; i < line.length; ++i) {
      line.set(i, norm == 0 ? 0 : line[i] / norm);
    }
  });
}

void infer_lrn(ShapeContext& context) {
  infer_like_float_input(context);
  context.require_rank_at_least(0, 2);
  const int64_t size = context.attributes.get<int64_t>("size");
  require(size > 0, "expected a positive size, found {}", size);
}

void run_lrn(KernelContext& context) {
  const Attributes& attributes = context.attributes;
  const int64_t size = attributes.get<int64_t>("size");
  const double alpha = attributes.real("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = attributes.real("beta", 0.75F);
  const double bias = attributes.real("bias", 1);
  for_each_line(context, around_axis(context.input(0).shape, 1), [&](const auto& line) {
    for (int64_t i = 0; i < line.length; ++i) {
      double squares = 0;
      const int64_t end = std::min(i + size / 2 + 1, line.length);
      for (int64_t near = std::max<int64_t>(i - (size - 1) / 2, 0); near < end; ++near) {
        squares += line[near] * line[near];
      }
      line.set(i, line[i] / std::pow(bias + alpha * squares, beta));
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"LRN", {1, 1}, infer_lrn, run_lrn},
    {"LogSoftmax", {1, 1}, infer_along_axis, run_softmax<true>},
    {"LpNormalization", {1, 1}, infer_lp_norm, run_lp_norm},
    {"Softmax", {1, 1}, infer_along_axis, run_softmax<false>},
});

}  // namespace

std::span<const OpDef> normalization_ops() { return kOps; }

}  // namespace tiercel
