// Operators on sequences of tensors. A sequence never changes, so a new one shares its elements.
#include "ops/op_def.h"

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

void require_element(const ShapeContext& context, size_t input) {
  require(context.type(input).is_tensor(), "expected input {} to be a tensor, found {}", input,
          context.type(input));
  context.require_like_first(input);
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
  const auto dtype = static_cast<DType>(context.attributes.integer("dtype", 1));
  element_size(dtype);
  context.output() = Type::sequence(dtype);
}

void infer_construct(ShapeContext& context) {
  for (size_t i = 0; i < context.input_count(); ++i) {
    require_element(context, i);
  }
  context.output() = Type::sequence(context.dtype(0));
}

void run_construct(KernelContext& context) {
  std::vector<Value> elements;
  for (const Operand* input : context.inputs) {
    elements.push_back(input->to_value());
  }
  context.output().sequence = Value::sequence(std::move(elements));
}

void infer_insert(ShapeContext& context) {
  require_sequence(context, 2);
  require_element(context, 1);
  context.output() = context.type(0);
}

void run_insert(KernelContext& context) {
  std::vector<Value> elements = context.input(0).sequence.elements();
  const int64_t count = std::ssize(elements);
  elements.insert(elements.begin() + read_position(context, 2, count, count),
                  context.input(1).to_value());
  context.output().sequence = Value::sequence(std::move(elements));
}

void infer_erase(ShapeContext& context) {
  require_sequence(context);
  context.output() = context.type(0);
}

void run_erase(KernelContext& context) {
  std::vector<Value> elements = context.input(0).sequence.elements();
  const int64_t count = std::ssize(elements);
  elements.erase(elements.begin() + read_position(context, 1, count, count - 1));
  context.output().sequence = Value::sequence(std::move(elements));
}

void infer_at(ShapeContext& context) { require_sequence(context); }

void run_at(KernelContext& context) {
  const std::vector<Value>& elements = context.input(0).sequence.elements();
  const int64_t count = std::ssize(elements);
  context.output().copy_from(Operand::of(elements[read_position(context, 1, count, count - 1)]));
}

void infer_length(ShapeContext& context) {
  require_sequence(context);
  context.output() = Type::tensor(DType::kInt64, Dims{});
}

void run_length(KernelContext& context) {
  *context.output().as<int64_t>() = std::ssize(context.input(0).sequence.elements());
}

constexpr uint32_t kTraits = kAnyRank | kSizesItself | kTakesSequences | kExactTypes;

constexpr auto kOps = std::to_array<OpDef>({
    {"SequenceAt", {2, 2}, infer_at, run_at, kTraits},
    {"SequenceConstruct", {1, kAnyCount}, infer_construct, run_construct, kTraits},
    {"SequenceEmpty", {0, 0}, infer_empty, run_construct, kTraits},
    {"SequenceErase", {1, 2}, infer_erase, run_erase, kTraits},
    {"SequenceInsert", {2, 3}, infer_insert, run_insert, kTraits},
    {"SequenceLength", {1, 1}, infer_length, run_length, kTraits},
});

}  // namespace

std::span<const OpDef> sequence_ops() { return kOps; }

}  // namespace tiercel
