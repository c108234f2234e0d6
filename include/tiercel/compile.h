// Compiles a model ahead of time, into a folder that opens at once wherever a model's path is
// taken.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tiercel/custom_operator.h"
#include "tiercel/device.h"
#include "tiercel/export.h"
#include "tiercel/model.h"

namespace tiercel {

struct CompileOptions {
  /// Sessions for any other kind refuse the folder. Compiling for a GPU needs none. The default is
  /// the CPU, or for a model from a compiled folder, that folder's.
  std::optional<DeviceKind> device = {};
  /// Fixes the shapes of inputs, by name. Runs must then keep to them.
  std::map<std::string, Shape> shapes = {};
  /// As in SessionOptions. A Session with another set compiles the folder's model anew.
  std::string instruction_set = {};
  /// Those that the folder's Sessions will be given.
  std::vector<CustomOperator> custom_operators = {};
};

/// Writes `folder` whole or not at all. If it exists, it must be empty or a compiled folder, which
/// is replaced in one step and keeps any files that were added to it.
TIERCEL_API void compile(const Model& model, const std::filesystem::path& folder,
                         const CompileOptions& options = {});

/// Whether `path` is a folder that `compile` wrote, in this release or any other.
TIERCEL_API bool is_compiled_folder(const std::filesystem::path& path);

}  // namespace tiercel
