#include "folder/staged_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "folder/manifest.h"

namespace tiercel {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartial = ".tiercel-partial-";

int open_folder(const fs::path& path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void remove_quietly(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

void remove_abandoned(const fs::path& parent) {
  for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
    const bool is_partial = entry.path().filename().native().starts_with(kPartial);
    if (const int folder = is_partial ? open_folder(entry) : -1; folder >= 0) {
      if (flock(folder, LOCK_EX | LOCK_NB) == 0) {
        remove_quietly(entry);
      }
      close(folder);
    }
  }
}

/// So that its entries outlast a power cut. Files are written through already.
void sync_folder(const fs::path& path) {
  if (const int folder = open_folder(path); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

/// Whether there is a folder to replace.
bool check_target(const fs::path& target) {
  if (!fs::exists(target)) {
    return false;
  }
  const bool is_folder = fs::is_directory(target);
  require(is_folder && (fs::is_empty(target) || fs::exists(target / kManifestFile)),
          "expected a new, empty or compiled folder, found {} at '{}'",
          is_folder ? "one with other files" : "a file", target.native());
  if (access(target.c_str(), W_OK) != 0) {
    throw fs::filesystem_error("", target, std::error_code(errno, std::generic_category()));
  }
  std::error_code ignored;
  require(!fs::equivalent(target, ".", ignored),
          "cannot replace the current folder '{}': compile from outside it", target.native());
  return true;
}

/// Compiling again is how a damaged folder is mended. Then all that is in doubt is kept.
std::vector<std::string> data_files_of(const fs::path& folder) {
  try {
    return read_manifest(folder).data_files;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidFile) {
      throw;
    }
    return {};
  }
}

void link_added_files(const fs::path& old_folder, const fs::path& new_folder) {
  const std::vector<std::string> data_files = data_files_of(old_folder);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(old_folder)) {
    const fs::path name = entry.path().lexically_relative(old_folder);
    if (is_reserved_name(name) || std::ranges::count(data_files, name.native()) > 0) {
      continue;
    }
    if (fs::is_directory(entry.symlink_status())) {
      fs::create_directory(new_folder / name, entry);
    } else if (!fs::exists(new_folder / name)) {
      fs::create_hard_link(entry, new_folder / name);
    } else {
      require(MappedFile(entry).bytes() == MappedFile(new_folder / name).bytes(),
              "the model's external data would overwrite '{}': move that away first",
              entry.path().native());
    }
  }
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& target) {
  require(!target.empty(), "expected the path of a folder to write, found an empty one");
  target_ = fs::weakly_canonical(fs::absolute(target));
  target_ = target_.has_filename() ? target_ : target_.parent_path();
  check_target(target_);
  const fs::path parent = target_.parent_path();
  fs::create_directories(parent);
  remove_abandoned(parent);
  // It gets the name that others look for only once it is locked.
  const uint32_t number = std::random_device()();
  const fs::path unlocked = parent / fmt::format(".tiercel-new-{:08x}", number);
  fs::create_directory(unlocked);
  path_ = parent / fmt::format("{}{:08x}", kPartial, number);
  lock_ = open_folder(unlocked);
  flock(lock_, LOCK_EX | LOCK_NB);
  fs::rename(unlocked, path_);
}

StagedFolder::~StagedFolder() {
  remove_quietly(path_);
  close(lock_);
}

void StagedFolder::commit() {
  const bool exists = check_target(target_);
  const bool replaces = exists && !fs::is_empty(target_);
  if (replaces) {
    link_added_files(target_, path_);
  }
  if (exists) {
    fs::permissions(path_, fs::status(target_).permissions());
  }
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_)) {
    if (entry.is_directory()) {
      sync_folder(entry);
    }
  }
  sync_folder(path_);
  if (!replaces) {
    fs::rename(path_, target_);
  } else if (renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) != 0) {
    fail(ErrorCode::kIo, "cannot replace '{}' in one step ({}): remove it first", target_.native(),
         std::generic_category().message(errno));
  }
  sync_folder(target_.parent_path());
}

}  // namespace tiercel
