// Tables of numbers in text files. Only what cannot be data is skipped: anything doubtful stays a
// cell, and is then refused by name.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "decimal_marks.h"
#include "elements.h"
#include "number_text.h"
#include "text.h"

namespace tiercel::cli {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr char kSpaces = ' ';
/// What may stand round a number, no-break spaces included.
constexpr std::string_view kPadding = " \t\f\xc2\xa0";

/// What programs write for a missing number.
constexpr auto kGaps = std::to_array<std::string_view>(
    {"na", "n/a", "null", "none", "?", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"});
constexpr auto kIndexNames = std::to_array<std::string_view>({"", "index", "unnamed: 0"});

struct Line {
  std::string_view text;
  size_t number;
};

struct Row {
  std::vector<std::string_view> cells;
  size_t line;
};

bool is_gap(std::string_view cell) { return std::ranges::count(kGaps, to_lower(cell)) > 0; }

// Whether it is a number, or was meant as one.
bool looks_like_data(std::string_view cell) {
  return cell.find_first_of("0123456789+-.") == 0 || is_number(cell) || is_gap(cell);
}

std::string_view first_word(std::string_view line) {
  const std::string_view rest = trim(line, " \t,;|\"'\xc2\xa0");
  return rest.substr(0, rest.find_first_of(" \t,;|\"'"));
}

std::string_view without_comment(std::string_view line) {
  const std::string_view start = trim(line, " \t\"");
  if (start.starts_with('%') || start.starts_with("//") || start.starts_with("```") ||
      (start.starts_with('#') && !is_gap(first_word(start)))) {
    return {};
  }
  const size_t hash = std::min(line.find(" # "), line.find("\t# "));
  return line.substr(0, hash);
}

// Leaves out comments, and lines that hold nothing but separators.
std::vector<Line> split_lines(std::string_view text) {
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = without_comment(text.substr(0, end));
    // Old tools end a file with Ctrl-Z.
    if (!trim(line, " \t\f,;|\"\x1a\xc2\xa0").empty()) {
      lines.push_back({line, number});
    }
    const size_t ending = text.substr(end).starts_with("\r\n") ? 2 : 1;
    text.remove_prefix(std::min(end + ending, text.size()));
  }
  return lines;
}

std::string_view unquoted(std::string_view cell) {
  cell = trim(cell, kPadding);
  const bool is_quoted = cell.size() >= 2 && (cell.front() == '"' || cell.front() == '\'') &&
                         cell.back() == cell.front();
  return is_quoted ? trim(cell.substr(1, cell.size() - 2), kPadding) : cell;
}

// Empty cells at the end are left out.
std::vector<std::string_view> split_cells(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  bool in_quotes = false;
  size_t begin = 0;
  for (size_t end = 0; end <= line.size(); ++end) {
    const char letter = end < line.size() ? line[end] : separator;
    in_quotes = end < line.size() && in_quotes != (letter == '"');
    if (!in_quotes && (letter == separator || (separator == kSpaces && letter == '\t'))) {
      const std::string_view cell = unquoted(line.substr(begin, end - begin));
      if (!cell.empty() || separator != kSpaces) {
        cells.push_back(cell);
      }
      begin = end + 1;
    }
  }
  while (!cells.empty() && cells.back().empty()) {
    cells.pop_back();
  }
  return cells;
}

// A title may hold any character, so only lines that begin with a number have a say.
char find_separator(const std::vector<Line>& lines) {
  const auto any_line = [&](const auto& test) {
    return std::ranges::any_of(lines, [&](const Line& line) {
      return is_number(first_word(line.text)) && test(trim(line.text, kPadding));
    });
  };
  for (const char mark : {';', '|'}) {
    if (any_line([&](std::string_view line) { return line.find(mark) != kNone; })) {
      return mark;
    }
  }
  // Numbers with nothing but blanks between them.
  const auto has_blanks = [](std::string_view line, std::string_view blanks) {
    return std::ranges::any_of(split_cells(line, ','), [&](std::string_view cell) {
      const size_t blank = cell.find_first_of(blanks);
      return blank != kNone && looks_like_data(unquoted(first_word(cell.substr(blank))));
    });
  };
  if (any_line([&](std::string_view line) { return has_blanks(line, "\t"); })) {
    return '\t';
  }
  return any_line([&](std::string_view line) { return has_blanks(line, " "); }) ? kSpaces : ',';
}

// A row as wide as the data, with anything like a number in it, may be data with a slip.
bool is_heading(const Row& row, size_t width) {
  const auto is_empty = [](std::string_view cell) { return cell.empty(); };
  const auto first = std::ranges::find_if_not(row.cells, is_empty);
  if (first == row.cells.end() || !std::ranges::any_of(row.cells, looks_like_data)) {
    return true;
  }
  if (row.cells.size() == width) {
    // Names such as "1st", but not a column's one mistyped number.
    return width > 1 && !std::ranges::any_of(row.cells, is_number) &&
           !std::ranges::all_of(row.cells, looks_like_data);
  }
  return !looks_like_data(*first) || (row.cells.size() == 1 && first->find(' ') != kNone);
}

// pandas heads its index with an empty cell, and unnamed columns with their numbers.
bool is_numbered_heading(std::span<const Row> rows) {
  const std::vector<std::string_view>& cells = rows[0].cells;
  bool is_numbered = rows.size() > 1 && cells[0].empty() && !rows[1].cells[0].empty();
  for (size_t column = 1; column < cells.size(); ++column) {
    is_numbered = is_numbered && cells[column] == std::to_string(column - 1);
  }
  return is_numbered;
}

size_t count_headings(const std::vector<Row>& rows) {
  size_t count = 0;
  while (count < rows.size() && (is_heading(rows[count], rows.back().cells.size()) ||
                                 is_numbered_heading(std::span(rows).subspan(count)))) {
    ++count;
  }
  return count;
}

// Spreadsheets save the empty columns to the left of a table too.
size_t count_empty_columns(std::span<const Row> rows) {
  size_t count = kNone;
  for (const Row& row : rows) {
    const auto first =
        std::ranges::find_if(row.cells, [](std::string_view cell) { return !cell.empty(); });
    count = std::min<size_t>(count, first - row.cells.begin());
  }
  return count;
}

// An empty name marks an index only in the first column. Rows that are out of order would be
// misread, and are refused.
bool drop_index_column(const Row& heading, std::span<Row> rows, size_t first_column) {
  const std::vector<std::string_view>& names = heading.cells;
  size_t column = first_column;
  while (column < names.size() && (std::ranges::count(kIndexNames, to_lower(names[column])) == 0 ||
                                   (names[column].empty() && column > first_column))) {
    ++column;
  }
  if (column >= names.size() || names.size() < std::max(rows[0].cells.size(), first_column + 2)) {
    return false;
  }
  const auto index_of = [&](const Row& row) {
    return column < row.cells.size() ? row.cells[column] : std::string_view();
  };
  double next = parse_number<double>(index_of(rows[0])) == 1 ? 1 : 0;
  for (Row& row : rows) {
    if (parse_number<double>(index_of(row)) != next) {
      fail(ErrorCode::kInvalidArgument,
           "line {}: expected {} in the index column, found {}; sort the rows or remove the column",
           row.line, next, in_quotes(index_of(row)));
    }
    row.cells.erase(row.cells.begin() + static_cast<ptrdiff_t>(column));
    row.cells.resize(std::max(row.cells.size(), first_column + 1));
    ++next;
  }
  return true;
}

bool are_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == kNone;
}

// Whether the row could be one number with a decimal comma, or with none.
bool may_be_one_number(const Row& row) {
  return row.cells.size() == 1
             ? parse_number<int64_t>(row.cells[0]).has_value()
             : row.cells.size() == 2 && parse_number<int64_t>(row.cells[0]) &&
                   are_digits(row.cells[1].substr(0, row.cells[1].find_first_of("eE")));
}

NumberText gather_cells(std::span<const Row> rows, size_t first_column) {
  NumberText table{.is_table = true};
  for (const Row& row : rows) {
    for (const std::string_view cell : std::span(row.cells).subspan(first_column)) {
      table.cells.push_back({cell, row.line});
    }
    if (row.cells.size() != rows[0].cells.size() && table.uneven_rows.empty()) {
      table.uneven_rows =
          fmt::format("{} in line {} and {} in line {}", rows[0].cells.size() - first_column,
                      rows[0].line, row.cells.size() - first_column, row.line);
    }
  }
  const int64_t height = table.uneven_rows.empty() ? std::ssize(rows) : 1;
  table.shape = {height, std::ssize(table.cells) / height};
  return table;
}

std::vector<Row> split_rows(const std::vector<Line>& lines, char separator) {
  std::vector<Row> rows;
  for (const Line& line : lines) {
    if (std::vector<std::string_view> cells = split_cells(line.text, separator); !cells.empty()) {
      rows.push_back({std::move(cells), line.number});
    }
  }
  return rows;
}

}  // namespace

NumberText read_table(std::string_view text) {
  if (trim(text).starts_with('[') && trim(text).ends_with(']')) {
    return read_list(text);
  }
  const std::vector<Line> lines = split_lines(text);
  const char separator = find_separator(lines);
  std::vector<Row> all = split_rows(lines, separator);
  const size_t headings = count_headings(all);
  const std::span<Row> rows = std::span(all).subspan(headings);
  if (rows.empty()) {
    fail(ErrorCode::kInvalidFile,
         "expected numbers, or else a PNG, JPEG, .npy or TensorProto file, found {}",
         all.empty() ? "no data" : "only text such as " + in_quotes(lines.back().text));
  }
  const size_t empty_columns = count_empty_columns(rows);
  const bool has_index = headings > 0 && drop_index_column(all[headings - 1], rows, empty_columns);
  NumberText table = gather_cells(rows, empty_columns);
  if (headings > 0) {
    table.notes.push_back(fmt::format("after the heading in line {}", all[headings - 1].line));
  }
  if (has_index) {
    table.notes.emplace_back("without the index column");
  }
  table.may_have_decimal_commas = separator == ',' && !has_index &&
                                  table.cells.size() > rows.size() &&
                                  std::ranges::all_of(rows, may_be_one_number);
  settle_decimal_marks(table, separator == ';');
  return table;
}

}  // namespace tiercel::cli
