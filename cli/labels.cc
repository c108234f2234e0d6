#include "labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>

#include "text.h"

namespace tiercel::cli {
namespace {

// A space is not among them: "1 star" and "50 km/h" are labels.
constexpr std::string_view kSeparators = ",;:|\t";

struct Line {
  size_t number;
  std::string_view text;
};

struct NumberedLabel {
  size_t index;
  std::string label;
};

std::vector<Line> filled_lines(std::string_view text) {
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t length = std::min(text.find_first_of("\r\n"), text.size());
    if (const std::string_view line = trim(text.substr(0, length)); !line.empty()) {
      lines.push_back({number, line});
    }
    text.remove_prefix(length);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
  return lines;
}

// Undoes the quoting that spreadsheets put around a cell.
std::string unquote(std::string_view cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) {
    return std::string(cell);
  }
  std::string text;
  for (size_t index = 1; index + 1 < cell.size(); ++index) {
    text += cell[index];
    if (cell.substr(index).starts_with("\"\"")) {
      ++index;
    }
  }
  return text;
}

// Spreadsheets pad rows with empty cells.
std::string_view trim_empty_cells(std::string_view line) { return trim(line, ",;|\t "); }

// Read as a float, because data frames write whole numbers as "3.0".
std::optional<size_t> parse_class(std::string_view cell) {
  const double number = parse_number<double>(unquote(trim(cell))).value_or(-1);
  if (number >= 0 && number < 1e15 && number == std::floor(number)) {
    return static_cast<size_t>(number);
  }
  return std::nullopt;
}

std::optional<NumberedLabel> parse_numbered(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(kSeparators), line.size()));
  const size_t separator = line.find_first_of(kSeparators);
  const std::optional<size_t> index = parse_class(line.substr(0, separator));
  if (separator == std::string_view::npos || !index) {
    return std::nullopt;
  }
  const std::string_view label = trim(line.substr(separator + 1));
  // An alphabet's label may be nothing but a separator.
  const std::string_view trimmed = trim_empty_cells(label);
  return NumberedLabel{*index, unquote(trimmed.empty() ? label : trimmed)};
}

bool starts_with_class(const Line& line) { return parse_numbered(line.text).has_value(); }

bool ends_with_class(const Line& line) {
  const size_t separator = line.text.find_last_of(kSeparators);
  return separator != std::string_view::npos && parse_class(line.text.substr(separator + 1));
}

std::vector<std::string> read_numbered(const std::vector<Line>& lines, const std::string& path) {
  std::map<size_t, std::string> by_class;
  for (const Line& line : lines) {
    const std::optional<NumberedLabel> numbered = parse_numbered(line.text);
    if (numbered && !by_class.emplace(numbered->index, numbered->label).second) {
      fail(ErrorCode::kInvalidFile, "'{}', line {}: expected each class once, found {} again", path,
           line.number, numbered->index);
    }
    const bool is_title = by_class.empty();
    if (!numbered && !is_title && !trim_empty_cells(line.text).empty()) {
      fail(ErrorCode::kInvalidFile,
           "'{}', line {}: expected a class number, a separator and a label, found '{}'", path,
           line.number, line.text);
    }
  }
  std::vector<std::string> labels;
  for (const auto& [index, label] : by_class) {
    if (index != labels.size()) {
      fail(ErrorCode::kInvalidFile,
           "'{}': expected classes numbered from 0 with no gaps, found {} but not {}", path, index,
           labels.size());
    }
    labels.push_back(label);
  }
  return labels;
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  const std::vector<Line> lines = filled_lines(text);
  if (lines.empty()) {
    fail(ErrorCode::kInvalidFile, "'{}': expected labels, found none", path.native());
  }
  // The majority decides, so that neither a title nor a label such as "3:2" changes the form.
  const auto voters = std::ranges::count_if(
      lines, [](const Line& line) { return !trim_empty_cells(line.text).empty(); });
  if (2 * std::ranges::count_if(lines, starts_with_class) > voters) {
    return read_numbered(lines, path.native());
  }
  if (2 * std::ranges::count_if(lines, ends_with_class) > voters) {
    const Line& line = *std::ranges::find_if(lines, ends_with_class);
    fail(ErrorCode::kInvalidFile,
         "'{}', line {}: expected the class number before the label, found '{}'", path.native(),
         line.number, line.text);
  }
  std::vector<std::string> labels;
  labels.reserve(lines.size());
  for (const Line& line : lines) {
    labels.push_back(unquote(line.text));
  }
  return labels;
}

}  // namespace tiercel::cli
