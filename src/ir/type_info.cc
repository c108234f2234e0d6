// The text of a declared type, which both import's messages and the public API use.
#include "base/error.h"
#include "tensor/dtype.h"
#include "tiercel/model.h"

namespace tiercel {

std::string to_string(const TypeInfo& type) {
  if (type.kind == ValueKind::kNone) {
    return "undeclared";
  }
  if (type.kind != ValueKind::kTensor && type.kind != ValueKind::kSparseTensor) {
    const std::string key = type.kind == ValueKind::kMap ? fmt::format("{}, ", type.dtype) : "";
    return fmt::format("{}<{}{}>", to_string(type.kind), key,
                       to_string(type.element ? *type.element : TypeInfo{}));
  }
  std::vector<std::string> axes;
  for (const Dimension& dimension : type.shape.value_or(std::vector<Dimension>{{-1, "..."}})) {
    const std::string free = dimension.name.empty() ? "?" : dimension.name;
    axes.push_back(dimension.size >= 0 ? std::to_string(dimension.size) : free);
  }
  return fmt::format("{}{}[{}]", type.kind == ValueKind::kSparseTensor ? "sparse " : "", type.dtype,
                     join(axes));
}

}  // namespace tiercel
