// Lists of numbers in brackets, as Python, NumPy and JSON write them, or with no brackets at all.
#include <algorithm>

#include "elements.h"
#include "number_text.h"
#include "text.h"

namespace tiercel::cli {
namespace {

constexpr size_t kMaxDepth = 32;

class ListReader {
 public:
  explicit ListReader(std::string_view text) : rest_(text) {}

  NumberText read() {
    skip_spaces();
    if (rest_.starts_with('[')) {
      read_item(0);
    } else {
      read_items(0);
      list_.shape.resize(list_.cells.size() == 1 ? 0 : list_.shape.size());
    }
    if (!rest_.empty()) {
      refuse("the end of the list");
    }
    return std::move(list_);
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorCode::kInvalidArgument, "line {}: expected {}, found {}", line_, expected,
         rest_.empty() ? "the end" : in_quotes(rest_.substr(0, 20)));
  }

  void skip_spaces() {
    const std::string_view spaces = rest_.substr(0, rest_.find_first_not_of(" \t\r\n"));
    line_ += std::ranges::count(spaces, '\n');
    rest_.remove_prefix(spaces.size());
  }

  bool take(char mark) {
    const bool is_next = rest_.starts_with(mark);
    rest_.remove_prefix(is_next ? 1 : 0);
    skip_spaces();
    return is_next;
  }

  void read_item(size_t depth) {
    if (rest_.starts_with('[')) {
      if (depth == kMaxDepth || depth >= rank_.value_or(kMaxDepth)) {
        refuse("a number");
      }
      take('[');
      read_items(depth);
      if (!take(']')) {
        refuse("']'");
      }
      return;
    }
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t\r\n,[]"));
    if (word.empty() || depth != list_.shape.size()) {
      refuse(word.empty() ? "a number" : "'['");
    }
    rank_ = depth;
    list_.cells.push_back({word, line_});
    rest_.remove_prefix(word.size());
    skip_spaces();
  }

  void read_items(size_t depth) {
    list_.shape.resize(std::max(list_.shape.size(), depth + 1), -1);
    int64_t count = 0;
    for (; !rest_.empty() && !rest_.starts_with(']'); ++count) {
      read_item(depth + 1);
      take(',');
    }
    if (list_.shape[depth] >= 0 && list_.shape[depth] != count) {
      fail(ErrorCode::kInvalidArgument,
           "line {}: expected a list of {} like the one before, found one of {}", line_,
           list_.shape[depth], count);
    }
    list_.shape[depth] = count;
  }

  std::string_view rest_;
  size_t line_ = 1;
  std::optional<size_t> rank_;  // Known from the first number on.
  NumberText list_;
};

}  // namespace

NumberText read_list(std::string_view text) { return ListReader(text).read(); }

}  // namespace tiercel::cli
