// Tells from the files at a path what kind of model they are, as DLR does.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dlr.h"

namespace tiercel::dlr {

/// A file's bytes, or the caller's.
struct Contents {
  /// How messages speak of them.
  std::string name;
  std::string_view bytes;
  std::shared_ptr<const void> owner = {};
};

struct Artifact {
  /// A compiled folder or an ONNX file. If it is empty, the next three make up a TVM artifact.
  std::string model_path;
  std::string library_path;
  std::optional<Contents> graph;
  std::optional<Contents> parameters;
  std::optional<Contents> metadata;
};

Artifact find_artifact(std::string_view path);
Artifact artifact_from(std::span<const DLRModelElem> elements);

/// This alone, whatever else the path holds.
std::optional<Contents> find_metadata(std::string_view path);

}  // namespace tiercel::dlr
