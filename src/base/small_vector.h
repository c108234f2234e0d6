// A vector that keeps a few elements inline, so that handling shapes does not allocate.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace tiercel {

template <class T, size_t kInline = 8>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() = default;
  explicit SmallVector(size_t count, const T& value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) { append(items); }

  /// Copies any range whose elements convert to T.
  template <class Range>
  static SmallVector from(const Range& items) {
    SmallVector result;
    result.append(items);
    return result;
  }

  size_t size() const { return spilled_.empty() ? inline_size_ : spilled_.size(); }
  bool empty() const { return size() == 0; }
  T* data() { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const T* data() const { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  /// The elements from `first` up to, but without, `last`.
  std::span<const T> slice(size_t first, size_t last) const {
    return {data() + first, last - first};
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): it may be one of our own elements.
  void push_back(T value) {
    if (spilled_.empty() && inline_size_ < kInline) {
      inline_[inline_size_++] = value;
    } else {
      spill(value);
    }
  }

  void pop_back() {
    if (spilled_.empty()) {
      --inline_size_;
    } else {
      spilled_.pop_back();
    }
  }

  template <class Range>
  void append(const Range& items) {
    for (const auto& item : items) {
      push_back(item);
    }
  }

  void resize(size_t count, const T& value = T()) {
    while (size() > count) {
      pop_back();
    }
    while (size() < count) {
      push_back(value);
    }
  }

  bool operator==(const SmallVector& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  // NOLINTNEXTLINE(performance-unnecessary-value-param): as in push_back.
  [[gnu::noinline]] void spill(T value) {
    if (spilled_.empty()) {
      spilled_.assign(inline_.begin(), inline_.end());
      inline_size_ = 0;
    }
    spilled_.push_back(value);
  }

  // The elements are in `spilled_` unless it is empty; `inline_size_` is then 0.
  std::array<T, kInline> inline_{};
  size_t inline_size_ = 0;
  std::vector<T> spilled_;
};

template <class T, size_t kInline>
std::string to_string(const SmallVector<T, kInline>& items) {
  return "[" + join(items) + "]";
}

}  // namespace tiercel

template <class T, size_t kInline>
struct fmt::formatter<tiercel::SmallVector<T, kInline>> : tiercel::ToStringFormatter {};
