#include "tiercel/tensor_file.h"

#include <strings.h>

#include "base/file.h"
#include "onnx/tensor_proto.h"
#include "onnx/value_proto.h"
#include "tensor/npy.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

Value read_file(const fs::path& path, FunctionRef<Value(std::string_view)> parse) {
  const MappedFile file(path);
  try {
    return reporting_lack_of_memory([&] { return parse(file.bytes()); });
  } catch (const Error& error) {
    const bool invalid = error.code() == ErrorCode::kInvalidArgument;
    fail(invalid ? ErrorCode::kInvalidFile : error.code(), "'{}': {}", path.native(), error.what());
  }
}

}  // namespace

Tensor load_tensor(const fs::path& path) { return load_value(path, {}).tensor(); }

Value load_value(const fs::path& path, const TypeInfo& type) {
  return read_file(path, [&](std::string_view bytes) -> Value {
    if (is_npy(bytes)) {
      const TypeInfo& held =
          type.kind == ValueKind::kOptional && type.element ? *type.element : type;
      require(held.kind == ValueKind::kTensor || held.kind == ValueKind::kNone,
              "expected {}, found a .npy file, which holds a tensor", to_string(type));
      return parse_npy(bytes);
    }
    TensorReader reader(nullptr, DataFolder::beside(path));
    return parse_value(bytes, type, [&](std::string_view message) {
      const Tensor view = reader.read(parse_tensor(message));
      return view.to(view.dtype());
    });
  });
}

void save_tensor(const fs::path& path, const Tensor& tensor) {
  const bool as_npy = strcasecmp(path.extension().c_str(), ".npy") == 0;
  require(as_npy || strcasecmp(path.extension().c_str(), ".pb") == 0,
          "expected a file name that ends in .npy or .pb, found '{}'", path.native());
  require(tensor.dtype() != DType::kUndefined, "cannot save an unset tensor as '{}'",
          path.native());
  if (as_npy) {
    write_npy(path, tensor);
  } else {
    write_file(path, {encode_tensor_proto(tensor)});
  }
}

}  // namespace tiercel
