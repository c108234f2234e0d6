#include "cuda/cudnn/installation.h"

#include <cudnn.h>
#include <dlfcn.h>

#include <filesystem>

#include "base/error.h"

namespace tiercel::cuda {
namespace {

/// 9.12, the first for CUDA 13.
constexpr size_t kOldestVersion = 91200;

std::filesystem::path part_name(std::string_view part) {
  return fmt::format("libcudnn_{}.so.{}", part, CUDNN_MAJOR);
}

/// The part stays loaded, as it would once cuDNN had asked for it.
void load_part(const std::filesystem::path& folder, const std::filesystem::path& name) {
  std::error_code ignored;
  const std::filesystem::path beside = folder / name;
  if (dlopen((exists(beside, ignored) ? beside : name).c_str(), RTLD_LAZY) == nullptr) {
    fail(ErrorCode::kDevice, "the cuDNN in '{}' is not whole: {} cannot be loaded: {}",
         folder.string(), name.string(), dlerror());
  }
}

// libcudnn.so only passes calls on to its parts, and aborts the program if it finds no graph part.
// A cuDNN that was linked in has no parts.
void check_parts() {
  Dl_info found{};
  if (dladdr(reinterpret_cast<void*>(&cudnnGetVersion), &found) == 0) {
    return;
  }
  const std::filesystem::path library = found.dli_fname;
  if (!library.filename().string().starts_with("libcudnn.so")) {
    return;
  }
  const std::filesystem::path folder = library.parent_path();
  load_part(folder, part_name("graph"));
  for (const char* part : {"heuristic", "engines_precompiled", "engines_runtime_compiled"}) {
    // These are slow to load, and a model without convolutions never needs them.
    if (std::error_code ignored; !exists(folder / part_name(part), ignored)) {
      load_part(folder, part_name(part));
    }
  }
}

}  // namespace

void check_cudnn() {
  check_parts();
  if (const size_t version = cudnnGetVersion(); version < kOldestVersion) {
    fail(ErrorCode::kDevice, "expected cuDNN {}.{} or later, found {}.{}", kOldestVersion / 10000,
         kOldestVersion / 100 % 100, version / 10000, version / 100 % 100);
  }
  if (const size_t cuda = cudnnGetCudartVersion() / 1000; cuda != CUDART_VERSION / 1000) {
    fail(ErrorCode::kDevice, "expected a cuDNN for CUDA {}, found one for CUDA {}",
         CUDART_VERSION / 1000, cuda);
  }
}

}  // namespace tiercel::cuda
