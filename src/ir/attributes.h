// The named parameters of a node.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/activation.h"
#include "ir/dim.h"
#include "tiercel/tensor.h"

namespace tiercel {

/// Names of operators and attributes that only our own rewrites may use start with this.
inline constexpr std::string_view kInternalPrefix = "tiercel.";

using Integers = std::vector<int64_t>;
using Strings = std::vector<std::string>;

/// What an operator works out from a node's attributes once: a tree, a hash table, a regex.
using Prepared = std::shared_ptr<const void>;
inline constexpr std::string_view kPrepared = "tiercel.prepared";

using Attribute = std::variant<int64_t, float, std::string, Integers, std::vector<float>, Tensor,
                               std::vector<Dim>, Activation, Strings, Prepared>;

/// Getters throw if an attribute has the wrong type, or is absent and has no fallback. None
/// allocates.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  bool has(std::string_view name) const { return lookup(name) != nullptr; }
  void set(std::string_view name, Attribute value);
  void erase(std::string_view name);

  /// Null if absent.
  template <class T>
  const T* find(std::string_view name) const {
    const Attribute* attribute = lookup(name);
    if (attribute != nullptr && !std::holds_alternative<T>(*attribute)) {
      fail_type(name, Attribute(T{}), *attribute);
    }
    return std::get_if<T>(attribute);
  }

  template <class T>
  const T& get(std::string_view name) const {
    const T* value = find<T>(name);
    require(value != nullptr, "the attribute '{}' is missing", name);
    return *value;
  }

  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name, float fallback) const;
  std::string_view text(std::string_view name, std::string_view fallback) const;
  /// Empty if absent.
  std::span<const int64_t> integers(std::string_view name) const;
  std::span<const float> reals(std::string_view name) const;
  std::span<const std::string> strings(std::string_view name) const;

  /// T must be the type that the operator's `prepare` made.
  template <class T>
  const T& prepared() const {
    return *static_cast<const T*>(get<Prepared>(kPrepared).get());
  }

  /// The position of the attribute's text among `choices`, the first of which is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  const Attribute* lookup(std::string_view name) const;
  [[noreturn]] static void fail_type(std::string_view name, const Attribute& expected,
                                     const Attribute& found);

  std::vector<Entry> entries_;
};

}  // namespace tiercel
