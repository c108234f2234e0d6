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

/// One step from an input down to a value within it. Paths are put in words only for errors.
struct Path {
  const Path* parent;
  const Value* container;
  size_t index;
};

std::string to_text(const Path* path) {
  if (path == nullptr) {
    return "";
  }
  std::string step = std::to_string(path->index);
  if (path->container->kind() == ValueKind::kMap) {
    const Tensor& keys = path->container->keys();
    step = keys.dtype() == DType::kString ? "'" + keys.span<std::string>()[path->index] + "'"
                                          : std::to_string(keys.span<int64_t>()[path->index]);
  }
  return fmt::format("{}[{}]", to_text(path->parent), step);
}

class InputCheck {
 public:
  explicit InputCheck(const ValueInfo& input) : input_(input) {}

  void check(const TypeInfo& type, const Value& value, const Path* path) const {
    if (type.kind == ValueKind::kOptional) {
      if (value.kind() != ValueKind::kNone) {
        check(*type.element, value, path);
      }
    } else if (value.kind() != type.kind) {
      refuse(path, wrong_kind(path), to_string(type), describe(value));
    } else if (type.kind == ValueKind::kSequence) {
      check_each(*type.element, value, value.elements(), path);
    } else if (type.kind == ValueKind::kMap) {
      check_map(type, value, path);
    } else if (value.tensor().dtype() != type.dtype) {
      const bool in_map = path != nullptr && path->container->kind() == ValueKind::kMap;
      refuse(path, in_map ? "map value type" : "element type", to_string(type), describe(value));
    } else if (!value.tensor().has_shape()) {
      refuse(path, "shape", to_string(type), "an empty tensor that no run has filled");
    } else if ((path != nullptr || input_.type.kind == ValueKind::kOptional) &&
               value.tensor().device() != Device{}) {
      refuse(path, "device", "the CPU, for a tensor within another value",
             to_string(value.tensor().device()));
    } else if (path == nullptr) {
      // The shapes of tensors in containers go unchecked: models often declare that of only one.
      // Programs for ONNX Runtime give a scalar as a list of one, and models that mean any shape
      // declare an empty one.
      if (type.shape && !type.shape->empty() && !fits(*type.shape, value.tensor().shape())) {
        refuse(path, "shape", to_string(type), describe(value));
      }
    }
  }

 private:
  static std::string_view wrong_kind(const Path* path) {
    if (path == nullptr) {
      return "kind of value";
    }
    return path->container->kind() == ValueKind::kMap ? "map value type"
                                                      : "kind of sequence element";
  }

  void check_each(const TypeInfo& type, const Value& container, std::span<const Value> elements,
                  const Path* path) const {
    for (size_t i = 0; i < elements.size(); ++i) {
      const Path inner{path, &container, i};
      check(type, elements[i], &inner);
    }
  }

  void check_map(const TypeInfo& type, const Value& map, const Path* path) const {
    if (map.keys().dtype() != type.dtype) {
      refuse(path, "map key type", to_string(type.dtype), to_string(map.keys().dtype()));
    }
    if (map.values().kind() == ValueKind::kSequence) {
      check_each(*type.element, map, map.values().elements(), path);
      return;
    }
    const TypeInfo* scalar = type.element.get();
    while (scalar->kind == ValueKind::kOptional) {
      scalar = scalar->element.get();
    }
    if (map.values().tensor().device() != Device{}) {
      refuse(path, "device", "the CPU, for the values of a map",
             to_string(map.values().tensor().device()));
    }
    const DType found = map.values().tensor().dtype();
    if (scalar->kind != ValueKind::kTensor || scalar->dtype != found) {
      refuse(path, "map value type", to_string(*type.element), to_string(found));
    }
  }

  [[noreturn]] void refuse(const Path* path, std::string_view what, std::string_view expected,
                           std::string_view found) const {
    fail(ErrorCode::kInvalidArgument, "input '{}'{} has the wrong {}: expected {}, found {}",
         input_.name, to_text(path), what, expected, found);
  }

  const ValueInfo& input_;
};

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
         declared.name, type_fits ? "shape" : "element type", to_string(type), dtype,
         to_string(shape));
  }
}

void check_input(const ValueInfo& declared, const Value& value) {
  InputCheck(declared).check(declared.type, value, nullptr);
}

void check_custom_operators(std::span<const CustomOperator> operators) {
  for (const CustomOperator& custom : operators) {
    require(custom.shape_rule && custom.kernel,
            "the custom operator '{}' needs a shape rule and a kernel", custom.name);
  }
}

void fix_shape(ValueInfo& input, const Shape& shape) {
  check_tensor("input", input, input.type.dtype, shape);
  std::vector<Dimension>& axes = input.type.shape ? *input.type.shape : input.type.shape.emplace();
  axes.resize(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    require(shape[i] >= 0, "expected sizes of 0 or more for input '{}', found {}", input.name,
            to_string(shape));
    axes[i].size = shape[i];
    axes[i].name.clear();
  }
}

TypeInfo with_computed_shape(TypeInfo declared, const Type& computed) {
  if (declared.kind == ValueKind::kNone && computed.is_tensor()) {
    declared = {ValueKind::kTensor, computed.dtype};
  }
  if (declared.kind != ValueKind::kTensor) {
    return declared;
  }
  std::vector<Dimension> axes = declared.shape.value_or(std::vector<Dimension>{});
  declared.shape.reset();
  if (computed.shape) {
    if (axes.size() != computed.shape->size()) {
      axes.assign(computed.shape->size(), {});
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      const Dim size = (*computed.shape)[i];
      axes[i].size = size.is_number() ? size.number() : -1;
      axes[i].name = size.is_number() ? "" : axes[i].name;
    }
    declared.shape = std::move(axes);
  }
  return declared;
}

bool overlaps(const Tensor& tensor, const Value& value) {
  if (value.kind() == ValueKind::kSequence) {
    return std::any_of(value.elements().begin(), value.elements().end(),
                       [&](const Value& element) { return overlaps(tensor, element); });
  }
  if (value.kind() == ValueKind::kMap) {
    return overlaps(tensor, value.keys()) || overlaps(tensor, value.values());
  }
  if (value.kind() != ValueKind::kTensor) {
    return false;
  }
  const auto first = reinterpret_cast<uintptr_t>(tensor.address());
  const auto second = reinterpret_cast<uintptr_t>(value.tensor().address());
  return std::max(first, second) <
         std::min(first + tensor.byte_size(), second + value.tensor().byte_size());
}

}  // namespace tiercel
