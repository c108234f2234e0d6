// Checks the caller's names and values against what a model declares. No check allocates unless it
// throws.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/type.h"
#include "tiercel/model.h"

namespace tiercel {

std::optional<size_t> try_find_name(const std::vector<ValueInfo>& infos, std::string_view name);

/// `role` is "input" or "output", for the message, which lists the names that there are.
size_t find_name(const std::vector<ValueInfo>& infos, std::string_view name, std::string_view role);

void check_tensor(std::string_view role, const ValueInfo& declared, DType dtype,
                  const Shape& shape);
void check_input(const ValueInfo& declared, const Value& value);
void check_custom_operators(std::span<const CustomOperator> operators);

/// Makes `shape`, which must fit the declared one, the only one that the input takes.
void fix_shape(ValueInfo& input, const Shape& shape);

/// A declared type with the sizes that the compiler knows. Free ones keep their names.
TypeInfo with_computed_shape(TypeInfo declared, const Type& computed);

/// Whether `tensor` shares memory with `value`, or with anything in it.
bool overlaps(const Tensor& tensor, const Value& value);

}  // namespace tiercel
