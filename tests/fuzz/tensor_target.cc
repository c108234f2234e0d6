// A file of a tensor, or of a sequence, map or optional.
#include "target.h"

namespace tiercel::fuzz {

void try_input(std::string_view input) {
  const std::filesystem::path path = write_scratch("value", input);
  succeeds([&] {
    const Tensor tensor = load_tensor(path);
    succeeds([&] { tensor.to(DType::kString); });
    tensor.to(DType::kFloat32);
  });
  for (const ValueKind kind : {ValueKind::kSequence, ValueKind::kMap, ValueKind::kOptional}) {
    succeeds([&] { load_value(path, {kind}); });
  }
}

}  // namespace tiercel::fuzz
