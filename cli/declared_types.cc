#include "declared_types.h"

#include <algorithm>
#include <vector>

namespace tiercel::cli {

const TypeInfo& without_optional(const TypeInfo& type) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): types live as long as their model.
  return type.kind == ValueKind::kOptional && type.element ? *type.element : type;
}

bool fits(const Shape& shape, const TypeInfo& type) {
  const auto axis_fits = [](int64_t size, const Dimension& declared) {
    return declared.size < 0 || declared.size == size;
  };
  return type.kind == ValueKind::kTensor &&
         (!type.shape || std::ranges::equal(shape, *type.shape, axis_fits));
}

TypeInfo with_shape(TypeInfo type, const Shape& shape) {
  std::vector<Dimension> axes = type.shape.value_or(std::vector<Dimension>());
  axes.resize(shape.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis].size = shape[axis];
  }
  type.shape = axes;
  return type;
}

}  // namespace tiercel::cli
