#include "folder/manifest.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kFormat = 1;

void write_json(const fs::path& path, const Json& document) {
  write_file(path, {document.dump(2, ' ', false, Json::error_handler_t::replace), "\n"});
}

Manifest parse_manifest(const Json& document) {
  const Json& format = document.at("format");
  require(format.is_number_unsigned() && format > 0, "expected a number as its format");
  if (format > kFormat) {
    fail(ErrorCode::kUnsupported, "expected format {}, found {}, which a later release wrote",
         kFormat, format.get<uint64_t>());
  }
  const auto& device = document.at("device").get_ref<const std::string&>();
  require(device == "cpu" || device == "cuda", "expected the device cpu or cuda, found '{}'",
          device);
  Manifest manifest{device == "cpu" ? DeviceKind::kCpu : DeviceKind::kCuda};
  for (const Json& shape : document.at("input_shapes")) {
    manifest.input_shapes.push_back(shape.is_null() ? std::nullopt
                                                    : std::optional(shape.get<Shape>()));
  }
  document.at("data_files").get_to(manifest.data_files);
  return manifest;
}

Json describe(const std::vector<ValueInfo>& values) {
  Json list = Json::array();
  for (const auto& [name, type] : values) {
    Json shape = type.shape ? Json::array() : Json();
    for (const Dimension& axis : type.shape.value_or(std::vector<Dimension>{})) {
      shape.push_back(axis.size >= 0 ? Json(axis.size) : Json());
    }
    const bool is_tensor = type.kind == ValueKind::kTensor;
    const std::string dtype = is_tensor ? std::string(to_string(type.dtype)) : to_string(type);
    list.push_back({{"name", name}, {"dtype", dtype}, {"shape", shape}});
  }
  return list;
}

}  // namespace

bool is_reserved_name(const fs::path& path) {
  const std::string first = *path.begin();
  return first == kManifestFile || first == kModelFile || first == kMetadataFile ||
         first == kCacheFolder;
}

std::string_view device_type_name(DeviceKind device) {
  return device == DeviceKind::kCpu ? "cpu" : "cuda";
}

Manifest read_manifest(const fs::path& folder) {
  const fs::path path = folder / kManifestFile;
  const MappedFile file(path);
  try {
    return parse_manifest(Json::parse(file.bytes()));
  } catch (const Json::exception& error) {
    fail(ErrorCode::kInvalidFile, "'{}' is damaged: {}", path.native(), error.what());
  } catch (const Error& error) {
    const bool is_damaged = error.code() == ErrorCode::kInvalidArgument;
    fail(is_damaged ? ErrorCode::kInvalidFile : error.code(), "'{}': {}", path.native(),
         error.what());
  }
}

void write_manifest(const fs::path& folder, const Manifest& manifest) {
  Json shapes = Json::array();
  for (const std::optional<Shape>& shape : manifest.input_shapes) {
    shapes.push_back(shape ? Json(*shape) : Json());
  }
  write_json(folder / kManifestFile, {{"format", kFormat},
                                      {"device", device_type_name(manifest.device)},
                                      {"input_shapes", shapes},
                                      {"data_files", manifest.data_files}});
}

void write_metadata(const fs::path& folder, DeviceKind device, const std::vector<ValueInfo>& inputs,
                    const std::vector<ValueInfo>& outputs) {
  Json document;
  document["Requirements"]["TargetDeviceType"] = device == DeviceKind::kCpu ? "cpu" : "gpu";
  document["Model"]["Inputs"] = describe(inputs);
  document["Model"]["Outputs"] = describe(outputs);
  write_json(folder / kMetadataFile, document);
}

}  // namespace tiercel
