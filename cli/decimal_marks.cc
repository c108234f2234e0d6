#include "decimal_marks.h"

#include <algorithm>

#include "elements.h"
#include "text.h"

namespace tiercel::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Whether `mark` cuts a whole number into thousands: "-12,345,678".
bool is_grouped(std::string_view text, char mark) {
  text.remove_prefix(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
  const size_t first = text.find_first_not_of(kDigits);
  if (first == 0 || first > 3 || text.starts_with('0') || (text.size() - first) % 4 != 0) {
    return false;
  }
  for (size_t index = first; index < text.size(); ++index) {
    const bool is_digit = kDigits.find(text[index]) != std::string_view::npos;
    if ((index - first) % 4 == 0 ? text[index] != mark : !is_digit) {
      return false;
    }
  }
  return true;
}

char other_mark(char mark) { return mark == ',' ? '.' : ','; }

// The number with a decimal point, if it is one with `mark` as its decimal mark.
std::optional<std::string> read_with(std::string_view text, char mark) {
  const size_t place = std::min(text.find(mark), text.size());
  std::string plain(text.substr(0, place));
  if (is_grouped(plain, other_mark(mark))) {
    std::erase(plain, other_mark(mark));
  } else if (plain.find(other_mark(mark)) != std::string::npos) {
    return std::nullopt;
  }
  if (place < text.size()) {
    plain.append(".").append(text.substr(place + 1));
  }
  return is_number(plain) ? std::optional(plain) : std::nullopt;
}

// The first cell that is a number only with `mark` as its decimal mark.
const Cell* find_proof(const std::vector<Cell>& cells, char mark) {
  const auto found = std::ranges::find_if(cells, [&](const Cell& cell) {
    return read_with(cell.text, mark) && !read_with(cell.text, other_mark(mark));
  });
  return found == cells.end() ? nullptr : &*found;
}

// Spaces between thousands, which mean nothing else within a cell.
void drop_grouping_spaces(NumberText& table) {
  for (Cell& cell : table.cells) {
    for (const std::string_view space : {" ", "\u00a0", "\u202f"}) {
      if (cell.text.find(space) == std::string_view::npos) {
        continue;
      }
      std::string text;
      for (std::string_view rest = cell.text; !rest.empty();) {
        const bool is_space = rest.starts_with(space);
        text += is_space ? '_' : rest.front();
        rest.remove_prefix(is_space ? space.size() : 1);
      }
      if (is_grouped(text.substr(0, text.find_first_of(",.")), '_')) {
        std::erase(text, '_');
        cell.text = table.rewritten.emplace_back(std::move(text));
      }
    }
  }
}

}  // namespace

void settle_decimal_marks(NumberText& table, bool likely_commas) {
  const auto holding = [&](char mark) {
    return std::ranges::find_if(table.cells, [&](const Cell& cell) {
      return cell.text.find(mark) != std::string_view::npos;
    });
  };
  drop_grouping_spaces(table);
  const auto with_comma = holding(',');
  const auto with_point = holding('.');
  const bool has_commas = with_comma != table.cells.end();
  if (!has_commas && !likely_commas) {
    return;
  }
  const Cell* for_comma = find_proof(table.cells, ',');
  const Cell* for_point = find_proof(table.cells, '.');
  if (for_comma != nullptr && for_point != nullptr) {
    fail(ErrorCode::kInvalidArgument,
         "expected decimal commas or decimal points, found both: {} in line {} and {} in line {}",
         in_quotes(for_comma->text), for_comma->line, in_quotes(for_point->text), for_point->line);
  }
  const bool is_proven = for_comma != nullptr || for_point != nullptr;
  // Where commas are likely to be decimal, it is a point that raises the doubt.
  const auto doubtful = likely_commas ? with_point : with_comma;
  if (!is_proven && doubtful != table.cells.end() && read_with(doubtful->text, ',')) {
    fail(ErrorCode::kInvalidArgument,
         "line {}: {} is ambiguous, as its mark may be decimal or between thousands; save the "
         "numbers with commas between them, decimal points and no grouping",
         doubtful->line, in_quotes(doubtful->text));
  }
  if (!has_commas && for_comma == nullptr) {
    return;
  }
  const char mark = for_point != nullptr ? '.' : ',';
  table.notes.emplace_back(mark == ',' ? "with decimal commas" : "with commas between thousands");
  for (Cell& cell : table.cells) {
    if (std::optional<std::string> plain = read_with(cell.text, mark)) {
      cell.text = table.rewritten.emplace_back(std::move(*plain));
    }
  }
}

}  // namespace tiercel::cli
