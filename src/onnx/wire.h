// Helpers for reading protobuf with protozero. Switching on a field's number together with its
// wire type skips fields of the wrong type, which protozero itself would only assert on.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace tiercel::wire {

using Reader = protozero::pbf_reader;

constexpr uint32_t varint(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}

constexpr uint32_t fixed32(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed32);
}

constexpr uint32_t fixed64(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed64);
}

/// A string, a message, or a packed list.
constexpr uint32_t bytes(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

inline Reader open(std::string_view message) { return {message.data(), message.size()}; }

inline std::string_view read_bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Appends one element of a repeated field, or a packed run of them.
inline void read_integers(Reader& reader, std::vector<int64_t>& values) {
  if (reader.wire_type() == protozero::pbf_wire_type::varint) {
    values.push_back(reader.get_int64());
    return;
  }
  for (const int64_t value : reader.get_packed_int64()) {
    values.push_back(value);
  }
}

/// Calls `read` for each field, and skips those for which it returns false.
inline void for_each_field(std::string_view message, FunctionRef<bool(Reader&, uint32_t)> read) {
  for (Reader reader = open(message); reader.next();) {
    if (!read(reader, reader.tag_and_type())) {
      reader.skip();
    }
  }
}

/// Reads the current field into `target` if it is the string or message numbered `number`.
template <class Text>
bool take(Reader& reader, uint32_t number, Text& target) {
  const bool matches = reader.tag_and_type() == bytes(number);
  if (matches) {
    target = read_bytes(reader);
  }
  return matches;
}

/// The same for an integer or an enumeration.
template <class Number>
bool take_number(Reader& reader, uint32_t number, Number& target) {
  const bool matches = reader.tag_and_type() == varint(number);
  if (matches) {
    target = static_cast<Number>(reader.get_int64());
  }
  return matches;
}

/// The same for a repeated string or message.
inline bool take_each(Reader& reader, uint32_t number, std::vector<std::string_view>& list) {
  return reader.tag_and_type() == bytes(number) && take(reader, number, list.emplace_back());
}

inline bool take_integers(Reader& reader, uint32_t number, std::vector<int64_t>& list) {
  const bool matches =
      reader.tag_and_type() == bytes(number) || reader.tag_and_type() == varint(number);
  if (matches) {
    read_integers(reader, list);
  }
  return matches;
}

}  // namespace tiercel::wire
