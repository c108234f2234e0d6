#include "onnx/data_folder.h"

#include "base/error.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

/// Follows the links of as much of `path` as exists.
fs::path resolve(const fs::path& path) {
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);
  const fs::path resolved = error ? whole : fs::weakly_canonical(whole, error);
  if (error) {
    fail(ErrorCode::kIo, "cannot open '{}': {}", path.native(), error.message());
  }
  return resolved;
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

DataFolder::DataFolder(const fs::path& folder)
    : given_(folder.empty() ? folder : resolve(folder)), resolved_(given_) {}

DataFolder DataFolder::beside(const fs::path& file) {
  DataFolder folder(file.has_parent_path() ? file.parent_path() : ".");
  // A file without a name, as /proc/self/fd has them, leads nowhere.
  std::error_code error;
  const fs::path target = fs::canonical(file, error);
  folder.resolved_ = error ? folder.given_ : target.parent_path();
  return folder;
}

fs::path DataFolder::locate(const fs::path& location) const {
  const std::string& name = location.native();
  require(!given_.empty(),
          "its data is in the file '{}', but the model came as bytes with no folder to look in",
          name);
  require(!name.empty() && location.is_relative() && name.find('\0') == std::string::npos &&
              *location.lexically_normal().begin() != "..",
          "expected external data under the model's folder, found the path '{}'", name);
  std::error_code ignored;
  const bool is_beside_target =
      !fs::exists(given_ / location, ignored) && fs::exists(resolved_ / location, ignored);
  const fs::path file = resolve((is_beside_target ? resolved_ : given_) / location);
  require(lies_within(file, given_) || lies_within(file, resolved_),
          "expected external data under the model's folder, but '{}' is a link to '{}': put a copy "
          "or a hard link in its place",
          name, file.native());
  return file;
}

}  // namespace tiercel
