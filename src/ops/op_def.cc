#include "ops/op_def.h"

#include <unordered_map>

#include "ops/families.h"
#include "ops/shape_checks.h"

namespace tiercel {

const OpDef* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const OpDef*> table;
    for (const auto family : kOpFamilies) {
      for (const OpDef& definition : family()) {
        if (!table.emplace(definition.name, &definition).second) {
          fail(ErrorCode::kInternal, "the operator {} is defined twice", definition.name);
        }
      }
    }
    return table;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

void infer_outputs(const OpDef& definition, ShapeContext& context) {
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i) = Type::tensor(context.has(0) ? context.dtype(0) : DType::kUndefined);
  }
  for (int i = 0; i < definition.arity.min_inputs; ++i) {
    require(context.has(i), "input {} is missing", i);
  }
  bool ranks_known = true;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (context.has(i)) {
      const Type& type = context.type(i);
      require(type.is_tensor() || definition.has(kStructured),
              "expected input {} to be a tensor, found {}", i, type);
      require(!type.is_tensor() || is_numeric(type.dtype) || definition.has(kAnyElements),
              "expected input {} to hold real numbers, found {}", i, type.dtype);
      require_supported_rank(type.shape ? type.shape->size() : 0);
      ranks_known = ranks_known && type.shape;
    } else {
      require(definition.arity.max_inputs != kAnyCount, "input {} is missing", i);
    }
  }
  if (ranks_known || definition.has(kAnyRank)) {
    definition.infer(context);
  }
  for (size_t i = 0; i < context.output_count(); ++i) {
    require_supported_rank(context.output(i).shape ? context.output(i).shape->size() : 0);
  }
}

}  // namespace tiercel
