// The files that make up an ONNX model, which a compiled folder copies.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/tensor_proto.h"

namespace tiercel {

struct SourceFile {
  /// Relative to the folder.
  std::string name;
  std::string_view bytes;
};

/// The model itself, and then each file of external data that any of its tensors names, as
/// `tensors` has mapped them.
std::vector<SourceFile> find_source_files(std::string_view model_bytes, const ModelProto& model,
                                          TensorReader& tensors);

/// Those of `given` that the model's nodes call, by domain and name.
std::vector<std::string> called_custom_operators(const ModelProto& model,
                                                 std::span<const CustomOperator> given);

}  // namespace tiercel
