// Tensors in files: NumPy's .npy and ONNX's TensorProto (.pb).
#pragma once

#include <filesystem>

#include "tiercel/export.h"
#include "tiercel/model.h"
#include "tiercel/tensor.h"
#include "tiercel/value.h"

namespace tiercel {

/// Reads a .npy file or a TensorProto. The content tells which, not the name.
TIERCEL_API Tensor load_tensor(const std::filesystem::path& path);

/// Reads a tensor as above, or a SequenceProto, MapProto or OptionalProto nested to any depth. Such
/// a file does not say which it is, so `type` must. An optional tensor may be a plain tensor file.
TIERCEL_API Value load_value(const std::filesystem::path& path, const TypeInfo& type);

/// Writes .npy or .pb, as the extension says. The file is written whole or not at all. Throws
/// kUnsupported for what .npy cannot hold, such as bfloat16.
TIERCEL_API void save_tensor(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tiercel
