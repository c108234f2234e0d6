// Operators that move steps along a time axis, differently for each member of a batch:
// ReverseSequence and TensorScatter.
#include "ops/time_axis.h"

#include <algorithm>

#include "ops/axis_map.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

void infer_reverse_sequence(ShapeContext& context) {
  const int64_t batch_axis = context.attributes.integer("batch_axis", 1);
  const int64_t time_axis = context.attributes.integer("time_axis", 0);
  require((batch_axis == 0 && time_axis == 1) || (batch_axis == 1 && time_axis == 0),
          "expected batch_axis and time_axis to be 0 and 1 in some order, found {} and {}",
          batch_axis, time_axis);
  context.require_rank_at_least(0, 2);
  context.require_index_type(1);
  context.require_shape(1, {context.shape(0)[batch_axis]});
  context.output().shape = context.shape(0);
}

void run_reverse_sequence(KernelContext& context) {
  const Operand& input = context.input(0);
  const bool batch_first = context.attributes.integer("batch_axis", 1) == 0;
  const int64_t batch = input.shape[batch_first ? 0 : 1];
  const int64_t steps = input.shape[batch_first ? 1 : 0];
  const auto* lengths = context.read<int64_t>(1);
  auto* positions = context.scratch<int64_t>(batch * steps);
  for (int64_t member = 0; member < batch; ++member) {
    const int64_t length = lengths[member];
    require(length >= 0 && length <= steps, "expected a sequence length from 0 to {}, found {}",
            steps, length);
    const auto place = [&](int64_t step) {
      return batch_first ? member * steps + step : step * batch + member;
    };
    for (int64_t step = 0; step < steps; ++step) {
      positions[place(step)] = place(step < length ? length - 1 - step : step);
    }
  }
  const AroundAxis slices{1, batch * steps, input.size() / (batch * steps)};
  gather_slices(context.pool, {0, slices, slices.length, input.data, context.output().data},
                input.dtype, positions);
}

void infer_tensor_scatter(ShapeContext& context) {
  const Dims& cache = context.shape(0);
  const Dims& update = context.shape(1);
  const size_t axis = sequence_axis(context.attributes, cache.size());
  is_circular(context.attributes);
  context.require_like_first(1);
  Dims expected = cache;
  if (update.size() == cache.size() &&
      (!update[axis].is_number() || may_be_at_least(cache[axis], update[axis].number()))) {
    expected[axis] = update[axis];
  }
  context.require_shape(1, expected);
  if (context.has(2)) {
    context.require_index_type(2);
    context.require_shape(2, {cache[0]});
  }
  context.output().shape = cache;
}

void run_tensor_scatter(KernelContext& context) {
  const Operand& cache = context.input(0);
  const Operand& update = context.input(1);
  const size_t axis = sequence_axis(context.attributes, cache.shape.size());
  const AroundAxis shape = around_axis(cache.shape, axis);
  const bool circular = is_circular(context.attributes);
  const int64_t steps = update.shape[axis];
  const int64_t step_bytes = shape.inner * element_size(cache.dtype);
  const auto* starts = context.read<int64_t>(2);
  context.pool.run_ranges(shape.outer, shape.length * shape.inner, [&](Range range, int) {
    for (int64_t outer = range.begin; outer < range.end; ++outer) {
      const int64_t given = starts != nullptr ? starts[outer / (shape.outer / cache.shape[0])] : 0;
      if (!circular && (given < 0 || given > shape.length - steps)) {
        fail(ErrorCode::kInvalidArgument, "{}",
             describe_bad_write_index(given, shape.length - steps));
      }
      const int64_t start = (given % shape.length + shape.length) % shape.length;
      const int64_t before_end = std::min(steps, shape.length - start);
      const std::byte* fresh = update.at(outer * steps * shape.inner);
      std::byte* target = context.output().at(outer * shape.length * shape.inner);
      std::copy_n(cache.at(outer * shape.length * shape.inner), shape.length * step_bytes, target);
      std::copy_n(fresh, before_end * step_bytes, target + start * step_bytes);
      std::copy_n(fresh + before_end * step_bytes, (steps - before_end) * step_bytes, target);
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"ReverseSequence", {2, 2}, infer_reverse_sequence, run_reverse_sequence, kAnyElements},
    {"TensorScatter", {2, 3}, infer_tensor_scatter, run_tensor_scatter, kAnyElements | kExactTypes},
});

}  // namespace

size_t sequence_axis(const Attributes& attributes, size_t rank) {
  const size_t axis = normalize_axis(attributes.integer("axis", -2), rank);
  require(axis != 0, "expected a sequence axis other than 0, which is the batch axis");
  return axis;
}

bool is_circular(const Attributes& attributes) {
  return attributes.choice("mode", {"linear", "circular"}) == 1;
}

std::string describe_bad_write_index(int64_t index, int64_t highest) {
  return fmt::format("expected a write index from 0 to {}, found {}", highest, index);
}

std::span<const OpDef> time_axis_ops() { return kOps; }

}  // namespace tiercel
