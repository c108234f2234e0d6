// TopK, in one pass over each line and a sort of the k winners.
#include <algorithm>

#include "ops/op_def.h"
#include "ops/order_key.h"

namespace tiercel {
namespace {

size_t axis_of(const Attributes& attributes, size_t rank) {
  return normalize_axis(attributes.integer("axis", -1), rank);
}

void infer_top_k(ShapeContext& context) {
  if (context.output_count() > 1) {
    context.output(1).dtype = DType::kInt64;
  }
  context.require_one_element(1);
  if (!context.type(0).shape) {
    return;
  }
  Dims shape = context.shape(0);
  Dim& length = shape[axis_of(context.attributes, shape.size())];
  const std::optional<Dims> given = context.integers(1);
  const Dim k = given ? (*given)[0] : context.late();
  require(may_be_at_least(k, 0) && (!k.is_number() || may_be_at_least(length, k.number())),
          "expected k to be from 0 to {}, found {}", length, k);
  length = k;
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i).shape = shape;
  }
}

/// The better candidate is the smaller.
struct Candidate {
  uint64_t key;
  int64_t position;

  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

struct Selection {
  int64_t length;
  int64_t stride;
  int64_t k;
  /// How many candidates are gathered before all but k are dropped.
  int64_t capacity;
};

/// Moves the k best to the front, with the worst of them last.
void keep_best(Candidate* candidates, int64_t count, int64_t k) {
  std::nth_element(candidates, candidates + k - 1, candidates + count);
}

/// Leaves the k best of a line in `candidates`, in order. Each round of dropping costs no more than
/// gathering did, and raises the bar that most elements then fail in one comparison.
template <bool kLargest, class T>
void select(const T* line, const Selection& selection, Candidate* candidates) {
  const auto [length, stride, k, capacity] = selection;
  const auto candidate_at = [&](int64_t position) {
    const uint64_t key = order_key(line[position * selection.stride]);
    return Candidate{kLargest ? ~key : key, position};
  };
  int64_t position = 0;
  for (; position < capacity; ++position) {
    candidates[position] = candidate_at(position);
  }
  keep_best(candidates, capacity, k);
  while (position < length) {
    const T bar = line[candidates[k - 1].position * stride];
    int64_t count = k;
    for (; position < length && count < capacity; ++position) {
      const T value = line[position * stride];
      if (!(kLargest ? value <= bar : value >= bar)) [[unlikely]] {
        candidates[count++] = candidate_at(position);
      }
    }
    keep_best(candidates, count, k);
  }
  std::sort(candidates, candidates + k);
}

template <class T>
void top_k(KernelContext& context) {
  const Sizes& sizes = context.input(0).shape;
  const size_t axis = axis_of(context.attributes, sizes.size());
  const AroundAxis shape = around_axis(sizes, axis);
  const int64_t k = context.output().shape[axis];
  const Selection selection{shape.length, shape.inner, k, std::min(2 * k + 2, shape.length)};
  const auto select_best =
      context.attributes.flag("largest", true) ? select<true, T> : select<false, T>;
  const int64_t lines = shape.outer * shape.inner;
  ThreadPool& pool = lines > 1 ? context.pool : ThreadPool::serial();
  const int64_t room = round_up(selection.capacity, kAlignment / sizeof(Candidate));
  auto* all_candidates = context.scratch<Candidate>(room * pool.size());
  const T* values = context.read<T>(0);
  T* winners = context.stage<T>();
  int64_t* positions = context.outputs.size() > 1
                           ? context.output(1).as<int64_t>()
                           : context.scratch<int64_t>(context.output().size());
  pool.run_ranges(lines, shape.length + 32 * k, [&](Range range, int thread) {
    Candidate* candidates = all_candidates + thread * room;
    for (int64_t index = range.begin; index < range.end; ++index) {
      const int64_t outer = index / shape.inner;
      const int64_t inner = index % shape.inner;
      const T* line = values + outer * shape.length * shape.inner + inner;
      select_best(line, selection, candidates);
      for (int64_t i = 0; i < k; ++i) {
        const int64_t target = (outer * k + i) * shape.inner + inner;
        positions[target] = candidates[i].position;
        winners[target] = line[candidates[i].position * shape.inner];
      }
    }
  });
  context.commit(winners);
}

void run_top_k(KernelContext& context) {
  with_compute_type(context.input(0).dtype, [&]<class T>(T) { top_k<T>(context); });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"TopK", {2, 2, 2}, infer_top_k, run_top_k, kAnyRank, 1},
});

}  // namespace

std::span<const OpDef> top_k_ops() { return kOps; }

}  // namespace tiercel
