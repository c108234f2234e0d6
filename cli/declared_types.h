// The types that a model declares, held against the shapes that the command finds.
#pragma once

#include "tiercel/model.h"

namespace tiercel::cli {

/// What an optional holds, or any other type itself.
const TypeInfo& without_optional(const TypeInfo& type);

/// Whether a tensor of this shape is of this type.
bool fits(const Shape& shape, const TypeInfo& type);

/// `type` with these sizes. Its denotations stay.
TypeInfo with_shape(TypeInfo type, const Shape& shape);

}  // namespace tiercel::cli
