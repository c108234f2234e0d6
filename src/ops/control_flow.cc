#include "ops/control_flow.h"

#include "ops/op_def.h"

namespace tiercel {
namespace {

const Type& output_type(const Graph& graph, size_t index) {
  return graph.type(graph.outputs()[index]);
}

/// What holds of a value that has type `a` or type `b`. Symbols may be those of a subgraph, which
/// mean nothing outside it.
Type either(ShapeContext& context, const Type& a, const Type& b) {
  require(a.is_like(b), "a result is {} in one case and {} in another", a, b);
  Type result = a.without_shape();
  if (a.shape && b.has_rank(a.shape->size())) {
    Dims& shape = result.shape.emplace();
    for (size_t axis = 0; axis < a.shape->size(); ++axis) {
      const Dim dim = (*a.shape)[axis];
      shape.push_back(dim.is_number() && dim == (*b.shape)[axis] ? dim : context.late());
    }
  }
  return result;
}

void require_condition(const Type& type) {
  require(type.is_tensor() && type.dtype == DType::kBool, "expected a bool condition, found {}",
          type);
}

void infer_if(ShapeContext& context) {
  require_condition(context.type(0));
  for (const auto& branch : context.subgraphs) {
    require(branch->outputs().size() == context.output_count(),
            "expected each branch to give {} outputs, found {}", context.output_count(),
            branch->outputs().size());
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i) = either(context, output_type(*context.subgraphs[0], i),
                               output_type(*context.subgraphs[1], i));
  }
}

Dim iteration_count(ShapeContext& context) {
  const std::optional<Dims> trips = context.contents(0);
  const bool known = context.attributes.flag(kIgnoresCondition) && trips && trips->size() == 1;
  return known ? max((*trips)[0], 0) : context.late();
}

void infer_loop(ShapeContext& context) {
  const Graph& body = *context.subgraphs[0];
  const auto carried = static_cast<size_t>(context.attributes.get<int64_t>(kCarriedCount));
  require(context.type(0).is_tensor(), "expected a tensor as trip count, found {}",
          context.type(0));
  context.require_index_type(0);
  require_condition(context.type(1));
  require_condition(output_type(body, 0));
  for (size_t i = 0; i < context.output_count(); ++i) {
    const Type& step = output_type(body, i + 1);
    if (i < carried) {
      const Type& initial = context.type(kFirstCarried + i);
      const bool unchanged = context.attributes.integers(kUnchanged)[i] != 0;
      context.output(i) = either(context, initial, unchanged ? initial : step);
      continue;
    }
    const Stacking stacking = Stacking::of(context.attributes, i - carried);
    if (stacking.as_sequence) {
      context.output(i) = Type::sequence(step);
      continue;
    }
    require(step.is_tensor(), "only tensors can be stacked, found {}", step);
    context.output(i) = either(context, step, step);
    if (std::optional<Dims>& shape = context.output(i).shape) {
      shape = with_axis(*shape, normalize_axis(stacking.axis, shape->size() + 1),
                        iteration_count(context));
    }
  }
}

/// The length is known only where it needs no check, since a node with known contents is folded.
void infer_length(ShapeContext& context) {
  context.output() = Type::tensor(DType::kInt64, Dims{});
  Dims lengths;
  for (size_t i = 0; i < context.input_count() && context.type(i).shape; ++i) {
    const Dims& shape = context.shape(i);
    lengths.push_back(shape[normalize_axis(context.attributes.integers("axes")[i], shape.size())]);
  }
  if (!lengths.empty() && lengths == Dims(context.input_count(), lengths[0])) {
    context.output().contents = Dims{lengths[0]};
  }
}

void run_length(KernelContext& context) {
  int64_t& common = *context.output().as<int64_t>();
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const Operand& input = context.input(i);
    const int64_t axis = context.attributes.integers("axes")[i];
    const int64_t length = input.is_tensor() ? input.shape[normalize_axis(axis, input.shape.size())]
                                             : std::ssize(input.structured.elements());
    require(i == 0 || length == common, "expected inputs of one length, found {} and {}", common,
            length);
    common = length;
  }
}

void infer_fail(ShapeContext& context) {
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i).dtype = static_cast<DType>(context.attributes.integers("dtypes")[i]);
  }
}

void run_fail(KernelContext& context) {
  fail(ErrorCode::kInvalidArgument, "{}", context.attributes.get<std::string>("message"));
}

constexpr auto kOps = std::to_array<OpDef>({
    {"If", {1, kAnyCount, kAnyCount}, infer_if, nullptr, kAnyValue},
    {kFailOp, {0, 0, kAnyCount}, infer_fail, run_fail, kAnyValue},
    {kLengthOp, {1, kAnyCount}, infer_length, run_length, kAnyValue},
    {"Loop", {2, kAnyCount, kAnyCount}, infer_loop, nullptr, kAnyValue},
});

}  // namespace

Stacking Stacking::of(const Attributes& attributes, size_t index) {
  const auto entry = [&](std::string_view name) {
    const std::span<const int64_t> list = attributes.integers(name);
    return list.empty() ? 0 : list[index];
  };
  return {entry(kStackAxes), entry(kStackReversed) != 0, attributes.flag(kStacksSequences)};
}

std::span<const OpDef> control_flow_ops() { return kOps; }

}  // namespace tiercel
