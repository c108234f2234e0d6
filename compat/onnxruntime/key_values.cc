#include "key_values.h"

#include "functions.h"

void OrtKeyValuePairs::list_entries() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

namespace tiercel::ort {

const char* find_entry(const Entries& entries, std::string_view key) {
  const auto found = entries.find(key);
  return found != entries.end() ? found->second.c_str() : nullptr;
}

void CreateKeyValuePairs(OrtKeyValuePairs** out) noexcept {
  *out = new (std::nothrow) OrtKeyValuePairs;
}

void ReleaseKeyValuePairs(OrtKeyValuePairs* pairs) noexcept { delete pairs; }

void AddKeyValuePair(OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
  if (key != nullptr && *key != 0 && value != nullptr) {
    pairs->entries[key] = value;
    pairs->list_entries();
  }
}

void RemoveKeyValuePair(OrtKeyValuePairs* pairs, const char* key) noexcept {
  if (key != nullptr) {
    pairs->entries.erase(key);
    pairs->list_entries();
  }
}

const char* GetKeyValue(const OrtKeyValuePairs* pairs, const char* key) noexcept {
  return key != nullptr ? find_entry(pairs->entries, key) : nullptr;
}

void GetKeyValuePairs(const OrtKeyValuePairs* pairs, const char* const** keys,
                      const char* const** values, size_t* count) noexcept {
  *keys = pairs->keys.data();
  *values = pairs->values.data();
  *count = pairs->entries.size();
}

}  // namespace tiercel::ort
