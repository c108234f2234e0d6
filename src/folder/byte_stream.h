// The plain binary form in which a cache is written: only the build that wrote one ever reads it.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace tiercel {

class ByteWriter {
 public:
  /// Also for enumerations and truth values.
  template <class T>
  void number(T value) {
    static_assert(std::is_integral_v<T> || std::is_enum_v<T>);
    const auto wide = static_cast<int64_t>(value);
    bytes_.append(reinterpret_cast<const char*>(&wide), sizeof(wide));
  }

  void text(std::string_view text) {
    number(text.size());
    bytes_ += text;
  }

  template <class T>
  void numbers(const std::vector<T>& values) {
    text({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }

  void texts(const std::vector<std::string>& texts) {
    number(texts.size());
    for (const std::string& own : texts) {
      text(own);
    }
  }

  void append(const ByteWriter& other) { bytes_ += other.bytes_; }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Throws rather than read past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  template <class T = int64_t>
  T number() {
    int64_t wide = 0;
    std::memcpy(&wide, take(sizeof(wide)).data(), sizeof(wide));
    return static_cast<T>(wide);
  }

  /// A member of an enumeration that ends with `last`.
  template <class Enumeration>
  Enumeration choice(Enumeration last) {
    return static_cast<Enumeration>(index(static_cast<size_t>(last) + 1));
  }

  /// The length of a list that follows.
  size_t count() { return index(rest_.size()); }

  size_t index(size_t limit) {
    const auto found = number<size_t>();
    require(found < limit, "expected a number below {}, found {}", limit, found);
    return found;
  }

  std::string_view text() { return take(number<size_t>()); }

  template <class T>
  std::vector<T> numbers() {
    const std::string_view bytes = text();
    std::vector<T> values(bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
    return values;
  }

  std::vector<std::string> texts() {
    std::vector<std::string> texts(count());
    for (std::string& own : texts) {
      own = text();
    }
    return texts;
  }

  std::string_view rest() const { return rest_; }

 private:
  std::string_view take(size_t size) {
    require(size <= rest_.size(), "expected {} more bytes, found {}", size, rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace tiercel
