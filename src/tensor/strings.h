// Strings inside the engine. An element is a reference, so kernels move strings as they move words.
#pragma once

#include <forward_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "tensor/memory_budget.h"
#include "tiercel/dtype.h"

namespace tiercel {

/// Refers to a string that outlives the run: in an input, a constant, or the run's StringPool.
struct StringRef {
  const std::string* text;  ///< Null for the empty string, so that zeroed memory is valid.

  std::string_view view() const { return text != nullptr ? *text : std::string_view(); }
};

template <>
constexpr DType dtype_of<StringRef>() {
  return DType::kString;
}

/// Owns the strings that one run makes. It is for one thread at a time.
class StringPool {
 public:
  StringRef add(std::string text) {
    charge_.add(static_cast<int64_t>(sizeof(std::string) + text.size()));
    return {&strings_.emplace_front(std::move(text))};
  }

  /// Keeps alive strings that lie elsewhere.
  void keep(std::shared_ptr<const void> owner) { owners_.push_front(std::move(owner)); }

 private:
  MemoryCharge charge_;
  std::forward_list<std::string> strings_;
  std::forward_list<std::shared_ptr<const void>> owners_;
};

/// One element of a numeric type, in the fewest digits that tell it from its neighbours.
std::string format_number(DType dtype, const void* element);

/// Writes the number that `text` spells as an element of `dtype`, which is not packed.
void parse_number(std::string_view text, DType dtype, void* element);

}  // namespace tiercel
