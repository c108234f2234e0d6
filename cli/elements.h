// The elements of a tensor of any type, in the few forms in which the command shows and judges
// them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tiercel/tensor.h"

namespace tiercel::cli {

/// Bool counts as an integer, and the types of 8 and 4 bits with an exponent as floats.
enum class ElementKind { kInteger, kFloat, kComplex, kString };

ElementKind element_kind(DType dtype);

bool holds_real_numbers(DType dtype);

/// A float64 tensor, with two elements in a row for each complex number.
Tensor to_doubles(const Tensor& tensor);

/// In double quotes, and cut short if it is long. It must still be made printable.
std::string in_quotes(std::string_view text);

/// Integers exactly, floats to six digits, and strings quoted.
std::vector<std::string> element_texts(const Tensor& tensor);

}  // namespace tiercel::cli
