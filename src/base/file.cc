#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace tiercel {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path) {
  const int number = errno;
  fail(number == ENOENT ? ErrorCode::kNoSuchFile : ErrorCode::kIo, "cannot {} '{}': {}", action,
       path.native(), std::generic_category().message(number));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) {
      close(number_);
    }
  }
  int number() const { return number_; }

 private:
  int number_;
};

bool write_all(int descriptor, std::span<const std::string_view> parts) {
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const ssize_t written = write(descriptor, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) {
        return false;
      }
      rest.remove_prefix(written < 0 ? 0 : written);
    }
  }
  return fsync(descriptor) == 0;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    fail_with_errno("open", path);
  }
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::kIo, "cannot read '{}': expected a regular file, found a {}", path.native(),
         S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
  }
  constexpr uint64_t kNanoseconds = 1'000'000'000;
  modified_ = static_cast<int64_t>(status.st_mtim.tv_sec * kNanoseconds + status.st_mtim.tv_nsec);
  if (status.st_size > 0) {
    address_ = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number(), 0);
    if (address_ == MAP_FAILED) {
      fail_with_errno("map", path);
    }
    size_ = status.st_size;
  }
}

MappedFile::~MappedFile() {
  if (size_ > 0) {
    munmap(address_, size_);
  }
}

void MappedFile::release_pages() const {
  if (size_ > 0) {
    madvise(address_, size_, MADV_DONTNEED);
  }
}

void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts) {
  const std::string temporary = fmt::format("{}.{}.partial", path.native(), gettid());
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number() < 0) {
    fail_with_errno("write", path);
  }
  if (!write_all(file.number(), parts) || rename(temporary.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(temporary.c_str());
    errno = cause;
    fail_with_errno("write", path);
  }
}

}  // namespace tiercel
