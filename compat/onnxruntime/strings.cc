// Tensors of strings. Lengths are in bytes, and only what the caller fills in ends with a null.
#include "functions.h"
#include "value.h"

namespace tiercel::ort {
namespace {

std::span<std::string> strings_of(const OrtValue* value) {
  const Value& held = given(value).value;
  require(held.kind() == ValueKind::kTensor && held.tensor().dtype() == DType::kString,
          "expected a tensor of strings, found {}",
          held.kind() == ValueKind::kTensor ? to_string(held.tensor().dtype())
                                            : to_string(held.kind()));
  // A string of a read-only tensor is only read, though through the call that could resize it.
  return {static_cast<std::string*>(held.tensor().address()), held.tensor().size()};
}

std::string& string_at(const OrtValue* value, size_t index) {
  const std::span<std::string> strings = strings_of(value);
  require(index < strings.size(), "expected the index of one of {} strings, found {}",
          strings.size(), index);
  return strings[index];
}

size_t total_length(std::span<const std::string> strings) {
  size_t total = 0;
  for (const std::string& text : strings) {
    total += text.size();
  }
  return total;
}

/// Where `needed` bytes of the caller's buffer start.
char* room_for(size_t needed, void* buffer, size_t bytes) {
  if (bytes < needed) {
    fail(OrtErrorCode::kFail, "expected a buffer of {} bytes, found {}", needed, bytes);
  }
  return given(static_cast<char*>(buffer), needed).data();
}

}  // namespace

void FillStringTensor(OrtValue* value, const char* const* texts, size_t count) {
  const std::span<std::string> strings = strings_of(value);
  require(count == strings.size(), "expected {} strings, found {}", strings.size(), count);
  std::ranges::transform(given(texts, count), strings.begin(), given_text);
}

void FillStringTensorElement(OrtValue* value, const char* text, size_t index) {
  string_at(value, index) = given_text(text);
}

void GetResizedStringTensorElementBuffer(OrtValue* value, size_t index, size_t length, char** out) {
  std::string& text = string_at(value, index);
  if (text.size() != length) {
    text.resize(length);
  }
  given(out) = text.data();
}

void GetStringTensorDataLength(const OrtValue* value, size_t* out) {
  given(out) = total_length(strings_of(value));
}

void GetStringTensorContent(const OrtValue* value, void* buffer, size_t bytes, size_t* offsets,
                            size_t count) {
  const std::span<const std::string> strings = strings_of(value);
  if (count != strings.size()) {
    fail(OrtErrorCode::kFail, "expected room for {} offsets, found {}", strings.size(), count);
  }
  char* start = room_for(total_length(strings), buffer, bytes);
  for (size_t i = 0, offset = 0; i < count; ++i) {
    given(offsets, count)[i] = offset;
    offset += strings[i].copy(start + offset, strings[i].size());
  }
}

void GetStringTensorElementLength(const OrtValue* value, size_t index, size_t* out) {
  given(out) = string_at(value, index).size();
}

void GetStringTensorElement(const OrtValue* value, size_t bytes, size_t index, void* buffer) {
  const std::string& text = string_at(value, index);
  text.copy(room_for(text.size(), buffer, bytes), text.size());
}

}  // namespace tiercel::ort
