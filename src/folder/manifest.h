// The part of a compiled folder that every later release must read. docs/compiled-folders.md has
// the format.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tiercel/device.h"
#include "tiercel/model.h"

namespace tiercel {

inline constexpr std::string_view kManifestFile = "tiercel.format";
inline constexpr std::string_view kModelFile = "model.onnx";
inline constexpr std::string_view kMetadataFile = "compiled.meta";
inline constexpr std::string_view kCacheFolder = "tiercel.cache";

/// Whether a relative path is, or lies within, one of those four.
bool is_reserved_name(const std::filesystem::path& path);

struct Manifest {
  DeviceKind device = DeviceKind::kCpu;
  /// One for each input that a run must supply: its shape, if that was fixed.
  std::vector<std::optional<Shape>> input_shapes = {};
  /// The model's files of external data.
  std::vector<std::string> data_files = {};
};

Manifest read_manifest(const std::filesystem::path& folder);
void write_manifest(const std::filesystem::path& folder, const Manifest& manifest);

/// Writes the file that programs for DLR read. The engine never does.
void write_metadata(const std::filesystem::path& folder, DeviceKind device,
                    const std::vector<ValueInfo>& inputs, const std::vector<ValueInfo>& outputs);

/// "cpu" or "cuda".
std::string_view device_type_name(DeviceKind device);

}  // namespace tiercel
