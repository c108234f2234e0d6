// Cutting a tensor into a sequence, and joining a sequence into a tensor.
#include "ops/loop_nest.h"
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// An empty tensor takes no memory however long an axis is, but each of its parts does.
constexpr int64_t kMaxEmptyParts = int64_t{1} << 20;

void infer_split(ShapeContext& context) {
  if (context.has(1)) {
    context.require_index_type(1);
  }
  context.output() = Type::sequence(context.type(0));
}

Sizes part_lengths(const KernelContext& context, int64_t total) {
  Sizes given = context.has(1) ? context.values<int64_t>(1) : Sizes{1};
  if (context.has(1) && !context.input(1).shape.empty()) {
    int64_t sum = 0;
    for (const int64_t length : given) {
      require(length >= 0, "expected lengths of 0 or more, found {}", length);
      sum = checked_add(sum, length);
    }
    require(sum == total, "cannot split {} elements into parts of lengths {}", total, given);
    return given;
  }
  require(given[0] > 0, "expected a positive length, found {}", given[0]);
  require(context.input(0).size() > 0 || ceil_div(total, given[0]) <= kMaxEmptyParts,
          "cannot split the empty shape {} into more than {} parts", context.input(0).shape,
          kMaxEmptyParts);
  Sizes lengths;
  for (int64_t rest = total; rest > 0; rest -= given[0]) {
    lengths.push_back(std::min(rest, given[0]));
  }
  return lengths;
}

void run_split(KernelContext& context) {
  const Operand& input = context.input(0);
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), input.shape.size());
  const bool keeps_axis = context.has(1) || context.attributes.flag("keepdims", true);
  const Sizes strides = input.strides();
  auto* staged = context.scratch<std::byte>(input.byte_size());
  std::vector<Value> parts;
  Sizes sizes = input.shape;
  int64_t position = 0;
  for (const int64_t length : part_lengths(context, input.shape[axis])) {
    sizes[axis] = length;
    if (element_count(sizes) > 0) {
      copy_strided(context.pool, input.dtype, sizes, {input.at(position * strides[axis]), strides},
                   {staged, dense_strides(sizes)});
    }
    Shape shape = to_shape(sizes);
    if (!keeps_axis) {
      shape.erase(shape.begin() + axis);
    }
    parts.emplace_back(TensorAccess::copy_of(input.dtype, staged, shape));
    position += length;
  }
  context.output().structured = Value::sequence(std::move(parts));
}

void infer_concat(ShapeContext& context) {
  const Type& type = context.type(0);
  require(type.kind == ValueKind::kSequence && type.element->is_tensor(),
          "expected a sequence of tensors, found {}", type);
  context.attributes.get<int64_t>("axis");  // It has no default.
  context.output() = *type.element;
}

void run_concat(KernelContext& context) {
  const Value& sequence = context.input(0).structured;
  const std::span<const Value> parts = sequence.elements();
  require(!parts.empty(), "expected at least one tensor to join, found an empty sequence");
  const bool stacks = context.attributes.flag("new_axis");
  const size_t rank = parts[0].tensor().shape().size() + (stacks ? 1 : 0);
  const size_t axis = normalize_axis(context.attributes.get<int64_t>("axis"), rank);
  const auto shape_of = [&](const Value& part) {
    Shape shape = part.tensor().shape();
    if (stacks) {
      shape.insert(shape.begin() + std::min(axis, shape.size()), 1);
    }
    return Sizes::from(shape);
  };
  Sizes whole = shape_of(parts[0]);
  for (const Value& part : parts.subspan(1)) {
    Sizes shape = shape_of(part);
    const int64_t length = shape.size() == rank ? std::exchange(shape[axis], whole[axis]) : 0;
    require(shape == whole, "cannot join {} and {} along axis {}", shape_of(parts[0]),
            shape_of(part), axis);
    whole[axis] = checked_add(whole[axis], length);
  }
  Operand& output = context.output();
  output.resize(whole);
  const Sizes strides = output.strides();
  int64_t position = 0;
  for (const Value& part : parts) {
    const Sizes shape = shape_of(part);
    if (part.tensor().size() > 0) {
      copy_strided(context.pool, output.dtype, shape,
                   {Operand::of(part.tensor()).data, dense_strides(shape)},
                   {output.at(position * strides[axis]), strides});
    }
    position += shape[axis];
  }
  if (output.dtype == DType::kString) {
    context.strings.keep(std::make_shared<Value>(sequence));
  }
}

constexpr auto kOps = std::to_array<OpDef>({
    {"ConcatFromSequence", {1, 1}, infer_concat, run_concat, kAnyValue},
    {"SplitToSequence", {1, 2}, infer_split, run_split, kAnyValue & ~(kStructured | kPacked)},
});

}  // namespace

std::span<const OpDef> sequence_part_ops() { return kOps; }

}  // namespace tiercel
