// Operators on optionals. At run time an optional is the Value that it contains, or nothing.
#include "ops/op_def.h"

namespace tiercel {
namespace {

/// Without an input, the type comes from import as a prepared attribute.
void infer_optional(ShapeContext& context) {
  context.output() =
      Type::optional(context.has(0) ? context.type(0) : context.attributes.prepared<Type>());
}

void run_optional(KernelContext& context) {
  context.output().structured = context.has(0) ? context.input(0).to_value() : Value();
}

bool has_element(const KernelContext& context) {
  return context.has(0) &&
         (context.input(0).is_tensor() || context.input(0).structured.kind() != ValueKind::kNone);
}

void infer_has_element(ShapeContext& context) {
  context.output() = Type::tensor(DType::kBool, Dims{});
  if (!context.has(0) || context.type(0).kind != ValueKind::kOptional) {
    context.output().contents = Dims{context.has(0) ? 1 : 0};
  }
}

void run_has_element(KernelContext& context) {
  *context.output().as<bool>() = has_element(context);
}

void infer_get_element(ShapeContext& context) {
  const Type& type = context.type(0);
  context.output() = type.kind == ValueKind::kOptional ? *type.element : type;
}

void run_get_element(KernelContext& context) {
  require(has_element(context), "expected an optional that holds a value, found an empty one");
  if (context.input(0).is_tensor()) {
    context.output().copy_from(context.input(0));
  } else {
    context.output().assign(context.input(0).structured, context.strings);
  }
}

constexpr auto kOps = std::to_array<OpDef>({
    {"Optional", {0, 1}, infer_optional, run_optional, kAnyValue},
    {"OptionalGetElement", {1, 1}, infer_get_element, run_get_element, kAnyValue},
    {"OptionalHasElement", {0, 1}, infer_has_element, run_has_element, kAnyValue},
});

}  // namespace

std::span<const OpDef> optional_ops() { return kOps; }

}  // namespace tiercel
