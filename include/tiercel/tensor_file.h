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

/// Reads a file of an ONNX test folder, which does not itself say whether it holds a tensor or a
/// sequence.
TIERCEL_API Value load_value(const std::filesystem::path& path, const TypeInfo& type);

/// Writes .npy or .pb, as the extension says. The file is written whole or not at all.
TIERCEL_API void save_tensor(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace tiercel
