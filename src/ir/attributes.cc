#include "ir/attributes.h"

#include <algorithm>
#include <array>

namespace tiercel {

const Attribute* Attributes::lookup(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) {
      return &entry.second;
    }
  }
  return nullptr;
}

void Attributes::set(std::string_view name, Attribute value) {
  erase(name);
  entries_.emplace_back(name, std::move(value));
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  const auto* value = find<int64_t>(name);
  return value != nullptr ? *value : fallback;
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  return integer(name, static_cast<int64_t>(fallback)) != 0;
}

float Attributes::real(std::string_view name, float fallback) const {
  // Models that were written by hand often have `alpha=1`.
  if (const auto* whole = std::get_if<int64_t>(lookup(name))) {
    return static_cast<float>(*whole);
  }
  const auto* value = find<float>(name);
  return value != nullptr ? *value : fallback;
}

std::string_view Attributes::text(std::string_view name, std::string_view fallback) const {
  const auto* value = find<std::string>(name);
  return value != nullptr ? std::string_view(*value) : fallback;
}

std::span<const int64_t> Attributes::integers(std::string_view name) const {
  const auto* value = find<Integers>(name);
  return value != nullptr ? std::span<const int64_t>(*value) : std::span<const int64_t>();
}

std::span<const float> Attributes::reals(std::string_view name) const {
  const auto* value = find<std::vector<float>>(name);
  return value != nullptr ? std::span<const float>(*value) : std::span<const float>();
}

std::span<const std::string> Attributes::strings(std::string_view name) const {
  const auto* value = find<Strings>(name);
  return value != nullptr ? std::span<const std::string>(*value) : std::span<const std::string>();
}

size_t Attributes::choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const {
  const std::string_view value = text(name, "");
  if (value.empty()) {
    return 0;
  }
  const auto* found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end()) {
    fail(ErrorCode::kInvalidArgument, "expected the attribute '{}' to be one of {}; found '{}'",
         name, join(choices), value);
  }
  return found - choices.begin();
}

void Attributes::fail_type(std::string_view name, const Attribute& expected,
                           const Attribute& found) {
  constexpr std::array<std::string_view, std::variant_size_v<Attribute>> kNames{
      "an integer", "a float",         "a string",      "a list of integers", "a list of floats",
      "a tensor",   "a list of sizes", "an activation", "a list of strings",  "a table"};
  fail(ErrorCode::kInvalidArgument, "expected the attribute '{}' to be {}, found {}", name,
       kNames[expected.index()], kNames[found.index()]);
}

}  // namespace tiercel
