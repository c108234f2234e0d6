#include "api/signature.h"

#include <algorithm>

#include "base/error.h"
#include "tensor/dtype.h"

namespace tiercel {
namespace {

std::string describe(const Value& value) {
  if (value.kind() != ValueKind::kTensor) {
    return std::string(to_string(value.kind()));
  }
  return fmt::format("{}{}", value.tensor().dtype(), to_string(value.tensor().shape()));
}

bool fits(const std::vector<Dimension>& declared, const Shape& shape) {
  return std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(),
                    [](const Dimension& dimension, int64_t size) {
                      return size >= 0 && (dimension.size < 0 || dimension.size == size);
                    });
}

}  // namespace

std::optional<size_t> try_find_name(const std::vector<ValueInfo>& infos, std::string_view name) {
  const auto found = std::find_if(infos.begin(), infos.end(),
                                  [&](const ValueInfo& info) { return info.name == name; });
  return found == infos.end() ? std::nullopt : std::optional<size_t>(found - infos.begin());
}

size_t find_name(const std::vector<ValueInfo>& infos, std::string_view name,
                 std::string_view role) {
  if (const std::optional<size_t> index = try_find_name(infos, name)) {
    return *index;
  }
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const ValueInfo& info : infos) {
    names.push_back("'" + info.name + "'");
  }
  fail(ErrorCode::kInvalidArgument, "the model has no {} named '{}'; expected {}", role, name,
       names.empty() ? "none" : join(names, " or "));
}

void check_tensor(std::string_view role, const ValueInfo& declared, DType dtype,
                  const Shape& shape) {
  const TypeInfo& type = declared.type;
  const bool type_fits = type.kind == ValueKind::kTensor && type.dtype == dtype;
  if (!type_fits || (type.shape && !fits(*type.shape, shape))) {
    fail(ErrorCode::kInvalidArgument, "{} '{}' has the wrong {}: expected {}, found {}{}", role,
         declared.name, type_fits ? "shape" : "type", to_string(type), dtype, to_string(shape));
  }
}

void check_input(const ValueInfo& declared, const Value& value) {
  if (value.kind() != declared.type.kind) {
    fail(ErrorCode::kInvalidArgument, "input '{}' has the wrong type: expected {}, found {}",
         declared.name, to_string(declared.type), describe(value));
  }
  if (value.kind() == ValueKind::kTensor) {
    check_tensor("input", declared, value.tensor().dtype(), value.tensor().shape());
    return;
  }
  // The shapes of elements go unchecked: models often declare that of only one.
  const DType expected = declared.type.element->dtype;
  for (size_t i = 0; i < value.elements().size(); ++i) {
    const Value& element = value.elements()[i];
    if (element.kind() != ValueKind::kTensor || element.tensor().dtype() != expected) {
      fail(ErrorCode::kInvalidArgument,
           "element {} of input '{}' has the wrong type: expected a tensor of {}, found {}", i,
           declared.name, expected, describe(element));
    }
  }
}

bool overlaps(const Tensor& tensor, const Value& value) {
  if (value.kind() == ValueKind::kSequence) {
    return std::any_of(value.elements().begin(), value.elements().end(),
                       [&](const Value& element) { return overlaps(tensor, element); });
  }
  if (value.kind() != ValueKind::kTensor) {
    return false;
  }
  const auto first = reinterpret_cast<uintptr_t>(tensor.data());
  const auto second = reinterpret_cast<uintptr_t>(value.tensor().data());
  return std::max(first, second) <
         std::min(first + tensor.byte_size(), second + value.tensor().byte_size());
}

}  // namespace tiercel
