#include "text.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <system_error>

namespace tiercel::cli {
namespace {

// What fmt's debug format would escape although it is ordinary text: quotes, backslashes, no-break
// and ideographic spaces, and the joiners of emoji and Persian.
constexpr std::array<std::string_view, 6> kHarmless = {"\"",     "\\",     "\u00a0",
                                                       "\u3000", "\u200c", "\u200d"};

size_t harmless_prefix_length(std::string_view text) {
  for (const std::string_view character : kHarmless) {
    if (text.starts_with(character)) {
      return character.size();
    }
  }
  return 0;
}

std::string from_utf16(std::string bytes, const std::filesystem::path& path) {
  std::string text(2 * bytes.size(), '\0');
  char* source = bytes.data();
  char* target = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &source, &unread, &target, &room);
  iconv_close(converter);
  if (unread > 0) {
    fail(ErrorCode::kInvalidFile, "'{}': expected UTF-16 text, found other data at byte {}",
         path.native(), bytes.size() - unread);
  }
  return text.substr(0, text.size() - room);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    size_t length = 0;
    while (length < text.size() && harmless_prefix_length(text.substr(length)) == 0) {
      ++length;
    }
    const std::string quoted = fmt::format("{:?}", text.substr(0, length));
    result.append(quoted, 1, quoted.size() - 2);
    const size_t harmless = harmless_prefix_length(text.substr(length));
    result += text.substr(length, harmless);
    text.remove_prefix(length + harmless);
  }
  return result;
}

std::string format_bytes(int64_t bytes) {
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? fmt::format("{:.1f} KiB", kibibytes)
                          : fmt::format("{:.1f} MiB", kibibytes / 1024);
}

bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}

std::string read_text(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    fail(error == std::errc::no_such_file_or_directory ? ErrorCode::kNoSuchFile : ErrorCode::kIo,
         "cannot read '{}': {}", path.native(),
         error ? error.message() : "expected a regular file, found a folder, pipe or device");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    fail(ErrorCode::kIo, "cannot read '{}': {}", path.native(),
         std::generic_category().message(errno));
  }
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (has_utf16_mark(text)) {
    text = from_utf16(std::move(text), path);
  }
  if (text.find('\0') != std::string::npos) {
    fail(ErrorCode::kInvalidFile,
         "'{}': expected UTF-8, or UTF-16 with a byte order mark, found null bytes", path.native());
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') {
      letter = static_cast<char>(letter - 'A' + 'a');
    }
  }
  return lower;
}

}  // namespace tiercel::cli
