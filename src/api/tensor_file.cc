#include "tiercel/tensor_file.h"

#include <strings.h>

#include "base/file.h"
#include "onnx/tensor_proto.h"
#include "tensor/npy.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

Tensor owned_tensor(const TensorProto& proto, const fs::path& path) {
  const Tensor view = TensorReader(nullptr, fs::absolute(path).parent_path()).read(proto);
  return view.to(view.dtype());
}

Value read_file(const fs::path& path, FunctionRef<Value(std::string_view)> parse) {
  const MappedFile file(path);
  try {
    return parse(file.bytes());
  } catch (const Error& error) {
    const bool invalid = error.code() == ErrorCode::kInvalidArgument;
    fail(invalid ? ErrorCode::kInvalidFile : error.code(), "'{}': {}", path.native(), error.what());
  }
}

}  // namespace

Tensor load_tensor(const fs::path& path) {
  const Value value = read_file(path, [&](std::string_view bytes) {
    return is_npy(bytes) ? parse_npy(bytes) : owned_tensor(parse_tensor(bytes), path);
  });
  return value.tensor();
}

Value load_value(const fs::path& path, const TypeInfo& type) {
  if (type.kind == ValueKind::kTensor || type.kind == ValueKind::kNone) {
    return load_tensor(path);
  }
  if (type.kind != ValueKind::kSequence || !type.element ||
      type.element->kind != ValueKind::kTensor) {
    fail(ErrorCode::kUnsupported, "'{}': values of type {} are not supported", path.native(),
         to_string(type));
  }
  return read_file(path, [&](std::string_view bytes) {
    std::vector<Value> elements;
    for (const TensorProto& proto : parse_sequence(bytes)) {
      elements.emplace_back(owned_tensor(proto, path));
    }
    return Value::sequence(std::move(elements));
  });
}

void save_tensor(const fs::path& path, const Tensor& tensor) {
  const bool as_npy = strcasecmp(path.extension().c_str(), ".npy") == 0;
  require(as_npy || strcasecmp(path.extension().c_str(), ".pb") == 0,
          "expected a file name that ends in .npy or .pb, found '{}'", path.native());
  require(tensor.dtype() != DType::kUndefined, "cannot save an unset tensor as '{}'",
          path.native());
  if (!as_npy) {
    write_file(path, {encode_tensor_proto(tensor)});
    return;
  }
  write_file(path,
             {npy_header(tensor), {static_cast<const char*>(tensor.data()), tensor.byte_size()}});
}

}  // namespace tiercel
