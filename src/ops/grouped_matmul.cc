#include "ops/grouped_matmul.h"

#include <algorithm>
#include <numeric>

#include "ops/op_def.h"
#include "ops/shape_checks.h"

namespace tiercel {
namespace {

void infer_grouped_matmul(ShapeContext& context) {
  context.require_float(kGroupedRows);
  context.require_like_first(kGroupedWeights);
  context.require_index_type(kGroupedChoices);
  if (context.has(kGroupedBias)) {
    context.require_like_first(kGroupedBias);
  }
  const bool is_transposed = context.attributes.flag("transB");
  const Dims rows = shape_of_rank(context, kGroupedRows, 2);
  const Dims weights = shape_of_rank(context, kGroupedWeights, 3);
  const Dim choices = shape_of_rank(context, kGroupedChoices, 2)[1];
  const Dim columns = weights[is_transposed ? 1 : 2];
  context.require_shape(kGroupedRows, {rows[0], weights[is_transposed ? 2 : 1]});
  context.require_shape(kGroupedChoices, {rows[0], choices});
  context.require_shape(kGroupedBias, {weights[0], columns});
  context.output().shape = Dims{rows[0], choices, columns};
}

/// The rows of the result, with those of each expert together.
std::span<const int64_t> sort_by_expert(const KernelContext& context, const int64_t* choices,
                                        int64_t experts) {
  const int64_t count = context.input(kGroupedChoices).size();
  for (int64_t slot = 0; slot < count; ++slot) {
    if (choices[slot] < 0 || choices[slot] >= experts) {
      fail(ErrorCode::kInvalidArgument, "expected the index of one of {} groups, found {}", experts,
           choices[slot]);
    }
  }
  const std::span<int64_t> slots(context.scratch<int64_t>(count), count);
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [&](int64_t slot) { return std::pair(choices[slot], slot); });
  return slots;
}

/// Multiplies the rows that chose one expert.
template <class T>
class ExpertProduct {
 public:
  ExpertProduct(KernelContext& context, const DenseMath<T>& math, const T* packed)
      : experts(context.attributes, context.input(kGroupedWeights).shape),
        results(context.stage<T>()),
        pool_(context.pool),
        math_(math),
        choices_per_row_(context.input(kGroupedChoices).shape[1]),
        packed_size_(math.packed_size(experts.depth, experts.columns)),
        rows_(context.read<T>(kGroupedRows)),
        bias_(context.read<T>(kGroupedBias)),
        packed_(packed),
        weights_(packed == nullptr ? context.read<T>(kGroupedWeights) : nullptr),
        matrix_(context.scratch<T>(packed == nullptr ? packed_size_ : 0)),
        gathered_(context.scratch<T>(checked_multiply(kRowsAtOnce, experts.depth))),
        products_(context.scratch<T>(checked_multiply(kRowsAtOnce, experts.columns))) {}

  void run(int64_t expert, std::span<const int64_t> slots) const {
    if (packed_ == nullptr) {
      math_.pack(experts.matrix(weights_, expert), matrix_);
    }
    for (size_t first = 0; first < slots.size(); first += kRowsAtOnce) {
      multiply(expert, slots.subspan(first, std::min<size_t>(kRowsAtOnce, slots.size() - first)));
    }
  }

  const Experts experts;
  T* const results;

 private:
  static constexpr int64_t kRowsAtOnce = 192;

  void multiply(int64_t expert, std::span<const int64_t> slots) const {
    const int64_t depth = experts.depth;
    const int64_t columns = experts.columns;
    for (int64_t row = 0; row < std::ssize(slots); ++row) {
      std::copy_n(rows_ + slots[row] / choices_per_row_ * depth, depth, gathered_ + row * depth);
    }
    math_.multiply(pool_, {.left = gathered_,
                           .left_stride = depth,
                           .rows = std::ssize(slots),
                           .depth = depth,
                           .packed = packed_ != nullptr ? packed_ + expert * packed_size_ : matrix_,
                           .columns = columns,
                           .output = products_,
                           .output_stride = columns});
    for (int64_t row = 0; row < std::ssize(slots); ++row) {
      const T* product = products_ + row * columns;
      T* result = results + slots[row] * columns;
      if (bias_ != nullptr) {
        std::transform(product, product + columns, bias_ + expert * columns, result, std::plus{});
      } else {
        std::copy_n(product, columns, result);
      }
    }
  }

  ThreadPool& pool_;
  const DenseMath<T>& math_;
  const int64_t choices_per_row_;
  const int64_t packed_size_;
  const T* const rows_;
  const T* const bias_;
  const T* const packed_;
  const T* const weights_;
  T* const matrix_;
  T* const gathered_;
  T* const products_;
};

void run_portable(KernelContext& context) {
  run_grouped_matmul<double>(context, portable_math(), nullptr);
}

constexpr std::array kOps{
    OpDef{"GroupedMatMul", {3, 4}, infer_grouped_matmul, run_portable, kAnyRank}};

}  // namespace

template <class T>
void run_grouped_matmul(KernelContext& context, const DenseMath<T>& math, const T* packed) {
  const ExpertProduct<T> product(context, math, packed);
  const auto* choices = context.read<int64_t>(kGroupedChoices);
  std::span<const int64_t> slots = sort_by_expert(context, choices, product.experts.count);
  while (!slots.empty()) {
    const int64_t expert = choices[slots.front()];
    const auto is_own = [&](int64_t slot) { return choices[slot] == expert; };
    const size_t count = std::ranges::partition_point(slots, is_own) - slots.begin();
    product.run(expert, slots.first(count));
    slots = slots.subspan(count);
  }
  context.commit(product.results);
}

template void run_grouped_matmul(KernelContext&, const DenseMath<float>&, const float*);

std::span<const OpDef> grouped_matmul_ops() { return kOps; }

}  // namespace tiercel
