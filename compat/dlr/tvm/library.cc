#include "tvm/library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "base/file.h"

namespace tiercel::dlr {
namespace {

/// The system's loader would map the missing part, and die when it touched it.
void check_length(const std::string& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  const auto expect = [&](uint64_t offset, uint64_t size) {
    if (offset > bytes.size() || size > bytes.size() - offset) {
      fail(ErrorCode::kInvalidFile, "'{}' is cut short: expected {} bytes at offset {} of its {}",
           path, size, offset, bytes.size());
    }
  };
  ElfW(Ehdr) header{};
  bytes.copy(reinterpret_cast<char*>(&header), sizeof(header));
  const bool is_native = bytes.starts_with(ELFMAG) && header.e_phentsize == sizeof(ElfW(Phdr));
  for (size_t index = 0; is_native && index < header.e_phnum; ++index) {
    ElfW(Phdr) segment{};
    const uint64_t offset = header.e_phoff + index * sizeof(segment);
    expect(offset, sizeof(segment));
    std::memcpy(&segment, bytes.data() + offset, sizeof(segment));
    expect(segment.p_offset, segment.p_filesz);
  }
}

/// The system's loader takes a name that it has loaded already to mean the same library, although
/// the file may have been replaced since. So the path spells out the file's identity, in steps that
/// lead nowhere.
std::string name_for_loader(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  const std::filesystem::path whole = std::filesystem::absolute(path);
  std::string name = whole.parent_path().native() + "/";
  for (const uint64_t number : {uint64_t{status.st_dev}, uint64_t{status.st_ino}}) {
    for (int bit = 0; bit < 64; ++bit) {
      name += (number >> bit & 1) != 0 ? "./" : "/";
    }
  }
  return name + whole.filename().native();
}

/// A lookup also finds variables, and the functions of other libraries, such as C's.
bool is_own_function(void* handle, const void* address) {
  void* library = nullptr;
  void* owner = nullptr;
  void* symbol = nullptr;
  Dl_info place{};
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) == 0 &&
         dladdr1(address, &place, &owner, RTLD_DL_LINKMAP) != 0 && owner == library &&
         dladdr1(address, &place, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr &&
         ELF64_ST_TYPE(static_cast<const ElfW(Sym)*>(symbol)->st_info) == STT_FUNC;
}

}  // namespace

TvmLibrary::TvmLibrary(const std::string& path) : path_(path) {
  check_length(path);
  const std::string loader_name = name_for_loader(path);
  void* handle = dlopen(loader_name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    std::string_view reason = dlerror();
    reason.remove_prefix(reason.starts_with(loader_name + ": ") ? loader_name.size() + 2 : 0);
    fail(ErrorCode::kInvalidFile, "cannot load '{}', which may be for another processor: {}", path,
         reason);
  }
  handle_.reset(handle, dlclose);
  if (find("__tvm_dev_mblob") != nullptr) {
    fail(ErrorCode::kUnsupported,
         "'{}' embeds modules, as GPU artifacts and vendors' back ends do: those are not supported",
         path);
  }
  if (find("_lookup_linked_param") != nullptr) {
    fail(ErrorCode::kUnsupported, "'{}' has its weights linked in, which is not supported", path);
  }
  // Another model of this library may be running, and reading these.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (const TvmService& service : tvm_services(find(kBarrierVariable) != nullptr)) {
    auto* variable = static_cast<void**>(find(service.variable));
    if (variable != nullptr && *variable != service.function) {
      *variable = service.function;
    }
  }
}

void* TvmLibrary::find(const char* name) const { return dlsym(handle_.get(), name); }

TvmKernel TvmLibrary::kernel(const std::string& name) const {
  void* symbol = find(name.c_str());
  if (symbol == nullptr || !is_own_function(handle_.get(), symbol)) {
    fail(ErrorCode::kInvalidModel, "the graph calls '{}', which '{}' lacks", name, path_);
  }
  return reinterpret_cast<TvmKernel>(symbol);
}

}  // namespace tiercel::dlr
