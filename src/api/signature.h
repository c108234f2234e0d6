// Checks the caller's names and values against what a model declares. Nothing here allocates
// unless it throws.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tiercel/model.h"

namespace tiercel {

std::optional<size_t> try_find_name(const std::vector<ValueInfo>& infos, std::string_view name);

/// `role` is "input" or "output", for the message, which lists the names that there are.
size_t find_name(const std::vector<ValueInfo>& infos, std::string_view name, std::string_view role);

void check_tensor(std::string_view role, const ValueInfo& declared, DType dtype,
                  const Shape& shape);
void check_input(const ValueInfo& declared, const Value& value);

/// Whether `tensor` shares memory with `value`, or with anything in it.
bool overlaps(const Tensor& tensor, const Value& value);

}  // namespace tiercel
