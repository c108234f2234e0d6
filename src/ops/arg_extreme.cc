// Operators that find where the extreme of each line lies: ArgMax, ArgMin and Hardmax.
//
// ONNX leaves NaN open. As in ONNX Runtime, it neither beats a number nor is beaten by one, so it
// is the answer only where it comes first.
#include <array>
#include <functional>

#include "ops/lines.h"
#include "ops/op_def.h"
#include "ops/reduce.h"

namespace tiercel {
namespace {

template <class T, class Beats>
int64_t find_in_line(const T* values, int64_t length, Beats beats) {
  // Few blocks hold a new leader, and a whole block is tested by vectors.
  constexpr int64_t kBlock = 32;
  T leader = values[0];
  int64_t best = 0;
  for (int64_t first = 0; first < length; first += kBlock) {
    const int64_t end = std::min(first + kBlock, length);
    int winners = 0;
    for (int64_t i = first; i < end; ++i) {
      winners += beats(values[i], leader) ? 1 : 0;
    }
    for (int64_t i = first; winners > 0 && i < end; ++i) {
      best = beats(values[i], leader) ? i : best;
      leader = beats(values[i], leader) ? values[i] : leader;
    }
  }
  return best;
}

template <class T, class Beats>
void find_extremes(ThreadPool& pool, const T* values, const AroundAxis& shape, int64_t* positions) {
  for_each_bundle(pool, shape, [&](const Bundle& bundle) {
    const T* first = values + bundle.offset;
    int64_t* best = positions + bundle.first_line;
    if (shape.inner == 1) {
      *best = find_in_line(first, shape.length, Beats{});
      return;
    }
    const int64_t count = bundle.count;
    std::array<T, kMaxBundle> leaders;
    std::copy_n(first, count, leaders.begin());
    std::fill_n(best, count, 0);
    for (int64_t position = 1; position < shape.length; ++position) {
      const T* row = first + position * shape.inner;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t mask = -static_cast<int64_t>(Beats{}(row[i], leaders[i]));
        best[i] ^= (best[i] ^ position) & mask;  // A branch here would often be mispredicted.
        leaders[i] = Beats{}(row[i], leaders[i]) ? row[i] : leaders[i];
      }
    }
  });
}

AroundAxis lines_of(const KernelContext& context, int64_t default_axis) {
  const Sizes& shape = context.input(0).shape;
  return around_axis(
      shape, normalize_axis(context.attributes.integer("axis", default_axis), shape.size()));
}

template <class Beats>
void find_extremes(KernelContext& context, const AroundAxis& shape, int64_t* positions) {
  with_compute_type(context.input(0).dtype, [&]<class T>(T) {
    find_extremes<T, Beats>(context.pool, context.read<T>(0), shape, positions);
  });
}

void infer_arg_extreme(ShapeContext& context) {
  context.output().dtype = DType::kInt64;
  if (context.type(0).shape) {
    const Dims& input = context.shape(0);
    const size_t axis = normalize_axis(context.attributes.integer("axis", 0), input.size());
    require(may_be_at_least(input[axis], 1), "axis {} of the shape {} is empty", axis, input);
    context.output().shape = reduced_shape(context, {static_cast<int64_t>(axis)});
  }
}

template <class Beats, class BeatsOrTies>
void run_arg_extreme(KernelContext& context) {
  auto* positions = context.output().as<int64_t>();
  if (context.attributes.flag("select_last_index")) {
    find_extremes<BeatsOrTies>(context, lines_of(context, 0), positions);
  } else {
    find_extremes<Beats>(context, lines_of(context, 0), positions);
  }
}

void infer_hardmax(ShapeContext& context) {
  infer_like_float_input(context);
  normalize_axis(context.attributes.integer("axis", -1), context.shape(0).size());
}

void run_hardmax(KernelContext& context) {
  const AroundAxis shape = lines_of(context, -1);
  auto* positions = context.scratch<int64_t>(shape.outer * shape.inner);
  find_extremes<std::greater<>>(context, shape, positions);
  auto* result = context.stage<float>();
  std::fill_n(result, context.output().size(), 0);
  for (int64_t outer = 0; outer < shape.outer; ++outer) {
    for (int64_t inner = 0; inner < shape.inner; ++inner) {
      result[(outer * shape.length + *positions++) * shape.inner + inner] = 1;
    }
  }
  context.commit(result);
}

constexpr KernelFunction kArgMax = run_arg_extreme<std::greater<>, std::greater_equal<>>;
constexpr KernelFunction kArgMin = run_arg_extreme<std::less<>, std::less_equal<>>;

constexpr auto kOps = std::to_array<OpDef>({
    {"ArgMax", {1, 1}, infer_arg_extreme, kArgMax, kAnyRank},
    {"ArgMin", {1, 1}, infer_arg_extreme, kArgMin, kAnyRank},
    {"Hardmax", {1, 1}, infer_hardmax, run_hardmax},
});

}  // namespace

std::span<const OpDef> arg_extreme_ops() { return kOps; }

}  // namespace tiercel
