// Operators on sequences of tensors. A sequence never changes, so a new one shares its elements.
#include "ops/op_def.h"
#include "tensor/value_access.h"

namespace tiercel {
namespace {

/// Input 0 must be a sequence, and input `position`, if there is one, an index into it.
void require_sequence(const ShapeContext& context, size_t position = 1) {
  if (context.has(position)) {
    require(context.type(position).is_tensor(), "expected a tensor as position, found {}",
            context.type(position));
    context.require_index_type(position);
  }
  require(context.type(0).kind == ValueKind::kSequence,
          "expected input 0 to be a sequence, found {}", context.type(0));
}

void require_element(const ShapeContext& context, size_t input, const Type& expected) {
  require(context.type(input).is_tensor() && context.type(input).is_like(expected),
          "expected input {} to be a tensor like {}, found {}", input, expected,
          context.type(input));
}

/// The position that input `input` names among `count` elements, of which `last` is the highest
/// allowed and the default.
int64_t read_position(const KernelContext& context, size_t input, int64_t count, int64_t last) {
  const Sizes given = context.has(input) ? context.values<int64_t>(input) : Sizes{last};
  require(given.size() == 1 && given[0] >= -count && given[0] <= last,
          "expected one position from {} to {}, found {}", -count, last, given);
  return given[0] < 0 ? given[0] + count : given[0];
}

void infer_empty(ShapeContext& context) {
  context.output() =
      Type::sequence(Type::tensor(storable_dtype(context.attributes.integer("dtype", 1))));
}

void infer_construct(ShapeContext& context) {
  for (size_t i = 0; i < context.input_count(); ++i) {
    require_element(context, i, context.type(0).without_shape());
  }
  context.output() = Type::sequence(context.type(0));
}

void run_construct(KernelContext& context) {
  std::vector<Value> elements;
  for (const Operand* input : context.inputs) {
    elements.push_back(input->to_value());
  }
  context.output().structured = Value::sequence(std::move(elements));
}

void infer_insert(ShapeContext& context) {
  require_sequence(context, 2);
  require_element(context, 1, *context.type(0).element);
  context.output() = context.type(0);
}

void run_insert(KernelContext& context) {
  const Value& sequence = context.input(0).structured;
  const int64_t count = std::ssize(sequence.elements());
  const int64_t position = read_position(context, 2, count, count);
  const Value element = context.input(1).to_value();
  if (position == count) {
    context.output().structured = ValueAccess::append(sequence, element.tensor());
    return;
  }
  std::vector<Value> elements(sequence.elements().begin(), sequence.elements().end());
  elements.insert(elements.begin() + position, element);
  context.output().structured = Value::sequence(std::move(elements));
}

void infer_erase(ShapeContext& context) {
  require_sequence(context);
  context.output() = context.type(0);
}

void run_erase(KernelContext& context) {
  const std::span<const Value> given = context.input(0).structured.elements();
  std::vector<Value> elements(given.begin(), given.end());
  const int64_t count = std::ssize(elements);
  elements.erase(elements.begin() + read_position(context, 1, count, count - 1));
  context.output().structured = Value::sequence(std::move(elements));
}

void infer_at(ShapeContext& context) {
  require_sequence(context);
  context.output() = *context.type(0).element;
}

void run_at(KernelContext& context) {
  const std::span<const Value> elements = context.input(0).structured.elements();
  const int64_t count = std::ssize(elements);
  context.output().assign(elements[read_position(context, 1, count, count - 1)], context.strings);
}

void infer_length(ShapeContext& context) {
  require_sequence(context);
  context.output() = Type::tensor(DType::kInt64, Dims{});
}

void run_length(KernelContext& context) {
  *context.output().as<int64_t>() = std::ssize(context.input(0).structured.elements());
}

constexpr auto kOps = std::to_array<OpDef>({
    {"SequenceAt", {2, 2}, infer_at, run_at, kAnyValue},
    {"SequenceConstruct", {1, kAnyCount}, infer_construct, run_construct, kAnyValue},
    {"SequenceEmpty", {0, 0}, infer_empty, run_construct, kAnyValue},
    {"SequenceErase", {1, 2}, infer_erase, run_erase, kAnyValue},
    {"SequenceInsert", {2, 3}, infer_insert, run_insert, kAnyValue},
    {"SequenceLength", {1, 1}, infer_length, run_length, kAnyValue},
});

}  // namespace

std::span<const OpDef> sequence_ops() { return kOps; }

}  // namespace tiercel
