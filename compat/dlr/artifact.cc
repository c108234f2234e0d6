#include "artifact.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "dlr_common.h"
#include "tiercel/compile.h"

namespace tiercel::dlr {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

constexpr std::string_view kIncomplete =
    "Invalid TVM model artifact. Must have .so, .json, and .params files.";

[[noreturn]] void refuse(std::string_view kind) {
  fail(
      ErrorCode::kUnsupported,
      "{} artifacts are not supported: expected a compiled folder, an ONNX file, or a CPU artifact "
      "of TVM's graph executor",
      kind);
}

/// A colon separates two paths, unless it is part of the name of something that exists.
Paths split_paths(std::string_view text) {
  Paths paths;
  for (size_t start = 0; start < text.size();) {
    const auto colon_from = [&](size_t at) { return std::min(text.find(':', at), text.size()); };
    const auto exists_to = [&](size_t end) {
      std::error_code ignored;
      return fs::exists(text.substr(start, end - start), ignored);
    };
    size_t end = colon_from(start);
    while (end < text.size() && !exists_to(end)) {
      end = colon_from(end + 1);
    }
    end = exists_to(end) ? end : colon_from(start);
    paths.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return paths;
}

Paths list_files(std::string_view path) {
  constexpr auto kSkipped = std::to_array<std::string_view>(
      {"libdlr.so", "model-shapes.json", "hyperparams.json", "version.json"});
  Paths files = ::dlr::FindFiles(split_paths(path));
  std::erase_if(files, [&](const std::string& file) {
    // The second kind are what archives from macOS add beside each file.
    const std::string name = fs::path(file).filename();
    return std::ranges::count(kSkipped, name) > 0 || name.starts_with("._");
  });
  return files;
}

/// Empty if there is none.
std::string find_one(const Paths& files, std::string_view ending, std::string_view kind) {
  std::string found;
  for (const std::string& file : files) {
    if (file.ends_with(ending)) {
      require(found.empty(), "Found multiple {} files: {} {}", kind, found, file);
      found = file;
    }
  }
  return found;
}

std::optional<Contents> read(const std::string& path) {
  if (path.empty()) {
    return std::nullopt;
  }
  const auto file = std::make_shared<const MappedFile>(path);
  return Contents{fmt::format("'{}'", path), file->bytes(), file};
}

std::optional<Contents> read(const DLRModelElem& element, std::string_view name) {
  if (element.path != nullptr) {
    return read(element.path);
  }
  require(element.data != nullptr, "expected a path or data for {}, found neither", name);
  const auto* data = static_cast<const char*>(element.data);
  size_t size = element.data_size;
  if (element.type != TVM_PARAMS) {
    // DLR reads these as C strings, so callers may leave out their size.
    size = size > 0 ? strnlen(data, size) : std::strlen(data);
  }
  return Contents{std::string(name), {data, size}};
}

std::string find_compiled_folder(const Paths& files) {
  for (const fs::path file : files) {
    const fs::path folder = file.has_parent_path() ? file.parent_path() : ".";
    if (file.filename() == "tiercel.format" && is_compiled_folder(folder)) {
      return folder;
    }
  }
  return {};
}

void refuse_other_kinds(const Paths& files) {
  for (const std::string& file : files) {
    if (file.ends_with(".ro")) {
      refuse("Relay VM");
    }
    if (file.ends_with("saved_model.pb") || file.ends_with("saved_model.pbtxt")) {
      refuse("TensorFlow");
    }
    if (file.ends_with("_hexagon_model.so")) {
      refuse("Hexagon");
    }
  }
}

}  // namespace

std::optional<Contents> find_metadata(std::string_view path) {
  return read(find_one(list_files(path), ".meta", "*.meta"));
}

Artifact find_artifact(std::string_view path) {
  const Paths files = list_files(path);
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(files, [&](const auto& file) { return file.ends_with(ending); });
  };
  Artifact artifact{.model_path = find_compiled_folder(files), .metadata = find_metadata(path)};
  if (!artifact.model_path.empty()) {
    return artifact;
  }
  if (!has(".params")) {
    refuse_other_kinds(files);
    artifact.model_path = find_one(files, ".onnx", "*.onnx");
    if (!artifact.model_path.empty()) {
      return artifact;
    }
    require(has(".so"), "Unable to determine backend from path: '{}'.", path);
    if (!has(".json")) {
      refuse("Treelite");
    }
  }
  artifact.graph = read(find_one(files, ".json", "*.json"));
  artifact.parameters = read(find_one(files, ".params", "*.params"));
  artifact.library_path = find_one(files, ".so", "model lib");
  require(artifact.graph && artifact.parameters && has(".so"), "{}", kIncomplete);
  return artifact;
}

Artifact artifact_from(std::span<const DLRModelElem> elements) {
  Artifact artifact;
  for (const DLRModelElem& element : elements) {
    switch (element.type) {
      case NEO_METADATA:
        artifact.metadata = read(element, "NEO_METADATA");
        break;
      case TVM_GRAPH:
        artifact.graph = read(element, "TVM_GRAPH");
        break;
      case TVM_PARAMS:
        artifact.parameters = read(element, "TVM_PARAMS");
        break;
      case TVM_LIB:
        require(element.path != nullptr, "expected a path for TVM_LIB, found none");
        artifact.library_path = element.path;
        break;
      case RELAY_EXEC:
        refuse("Relay VM");
      default:
        refuse(element.type == HEXAGON_LIB ? "Hexagon" : "TensorFlow");
    }
  }
  require(artifact.graph && artifact.parameters && !artifact.library_path.empty(), "{}",
          kIncomplete);
  return artifact;
}

}  // namespace tiercel::dlr
