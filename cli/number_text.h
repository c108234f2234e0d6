// Numbers as people save and type them: tables with any usual separator, and nested lists.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tiercel/tensor.h"

namespace tiercel::cli {

struct Cell {
  std::string_view text;
  size_t line;
};

/// The cells are views of the text that was read, or of `rewritten`.
struct NumberText {
  std::vector<Cell> cells;
  /// The sizes of nested lists, or a table's rows and columns. Empty for one bare number.
  Shape shape;
  bool is_table = false;
  /// For a table whose rows differ in length, the first two that do. Its shape has one row.
  std::string uneven_rows = {};
  /// Whether each row, such as "1,5", might also be one number with a decimal comma.
  bool may_have_decimal_commas = false;
  /// What was left out or taken for granted, for the user to see.
  std::vector<std::string> notes = {};
  std::deque<std::string> rewritten = {};
};

/// Whether `text` is one number, "true" or "false", as `cells_to_tensor` reads them.
bool is_number(std::string_view text);

/// Reads "1,2,3" or "[[1, 2], [3, 4]]". A comma always separates.
NumberText read_list(std::string_view text);

/// Reads a file's text: a table, or else a list in brackets.
NumberText read_table(std::string_view text);

/// Throws on a cell that is no number, or that `dtype` cannot hold.
Tensor cells_to_tensor(const std::vector<Cell>& cells, DType dtype);

}  // namespace tiercel::cli
