#include "numbers.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <span>

#include "declared_types.h"
#include "number_text.h"
#include "text.h"

namespace tiercel::cli {
namespace {

/// A cell takes far more memory than its text, and .npy is the format for so much data.
constexpr uintmax_t kMaxTextBytes = uintmax_t{128} << 20U;

constexpr int64_t kFree = -1;

// The ways in which `count` elements fill these axes. Of many, only some are listed.
std::vector<Shape> fillings(std::span<const int64_t> axes, int64_t count) {
  Shape shape;
  for (const int64_t size : axes) {
    if (size == 0 || (size > 0 && count % size != 0)) {
      return {};
    }
    shape.push_back(size == kFree ? 1 : size);
    count /= shape.back();
  }
  if (count == 1) {
    return {shape};
  }
  std::vector<Shape> shapes;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] == kFree) {
      shapes.emplace_back(shape)[axis] = count;
    }
  }
  return shapes;
}

// The rows fill the first axes, and the columns the rest.
std::set<Shape> foldings(std::span<const int64_t> axes, int64_t rows, int64_t columns) {
  std::set<Shape> shapes;
  for (size_t split = 0; split <= axes.size(); ++split) {
    for (const Shape& outer : fillings(axes.first(split), rows)) {
      for (Shape shape : fillings(axes.subspan(split), columns)) {
        shape.insert(shape.begin(), outer.begin(), outer.end());
        shapes.insert(shape);
      }
    }
  }
  return shapes;
}

Shape axes_of(const std::vector<Dimension>& dimensions) {
  Shape axes;
  for (const Dimension& dimension : dimensions) {
    axes.push_back(std::max(dimension.size, kFree));
  }
  return axes;
}

class Shaper {
 public:
  Shaper(const NumberText& text, const NumberTarget& target)
      : text_(text), target_(target), count_(std::ssize(text.cells)) {}

  Shape choose() const {
    if (target_.shape) {
      return fill_fixed(*target_.shape);
    }
    if (!target_.type.shape) {
      return own_shape();
    }
    const Shape axes = axes_of(*target_.type.shape);
    if (!text_.is_table && (text_.shape.size() > 1 || count_ == 0)) {
      return pad_list(axes.size());
    }
    return std::ranges::count(axes, kFree) == 0 ? fill_fixed(axes) : fill_free(axes);
  }

 private:
  int64_t rows() const { return text_.is_table ? text_.shape[0] : 1; }
  int64_t columns() const { return count_ / rows(); }

  [[noreturn]] void refuse(std::string_view advice) const {
    std::string found = fmt::format("{} number{}", count_, count_ == 1 ? "" : "s");
    if (!text_.uneven_rows.empty()) {
      found += " in uneven rows, with " + text_.uneven_rows;
    } else if (rows() > 1) {
      found += fmt::format(" in {} rows of {}", rows(), columns());
    } else if (!text_.is_table && text_.shape.size() > 1) {
      found += " in the shape " + to_string(text_.shape);
    }
    fail(ErrorCode::kInvalidArgument, "expected {}, found {}{}{}{}",
         target_.shape ? "the shape " + to_string(*target_.shape) : to_string(target_.type), found,
         advice.empty() ? "" : "; ", advice,
         text_.may_have_decimal_commas ? "; if the commas are decimal, use points instead" : "");
  }

  [[noreturn]] void ask_for_shape(std::string_view reason) const {
    refuse(fmt::format("{}, so give --shape {}=SIZES", reason, target_.name));
  }

  Shape own_shape() const {
    if (!text_.uneven_rows.empty()) {
      ask_for_shape("they have no shape of their own");
    }
    return text_.is_table && (rows() == 1 || columns() == 1) ? Shape{count_} : text_.shape;
  }

  Shape pad_list(size_t rank) const {
    Shape shape = text_.shape;
    shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
    if (!fits(shape, target_.type)) {
      refuse("");
    }
    return shape;
  }

  // Where the lines end says nothing, unless it shows a matrix that lies on its side.
  Shape fill_fixed(const Shape& shape) const {
    const bool is_empty = std::ranges::count(shape, 0) > 0;
    if (count_ == 0 ? !is_empty : fillings(shape, count_).empty()) {
      refuse("");
    }
    Shape sides = shape;
    std::erase(sides, 1);
    if (!target_.shape && rows() != columns() && sides == Shape{columns(), rows()}) {
      ask_for_shape("rows and columns may be swapped; if not, they are read row by row");
    }
    return shape;
  }

  Shape fill_free(Shape axes) const {
    if (!text_.uneven_rows.empty()) {
      ask_for_shape("a number may be missing");
    }
    const bool has_one_free = std::ranges::count(axes, kFree) == 1;
    if (rows() == 1 && !has_one_free && axes[0] == kFree) {
      axes[0] = 1;  // One row is one item of a batch.
    }
    const std::set<Shape> shapes =
        columns() == 1 ? foldings(axes, 1, count_) : foldings(axes, rows(), columns());
    if (shapes.size() > 1) {
      ask_for_shape(fmt::format("that is ambiguous, as it may be {} or {}",
                                to_string(*shapes.begin()), to_string(*shapes.rbegin())));
    }
    if (shapes.empty() && !fillings(axes, count_).empty()) {
      ask_for_shape("the rows do not match its axes");
    }
    if (shapes.empty()) {
      refuse("");
    }
    return *shapes.begin();
  }

  const NumberText& text_;
  const NumberTarget& target_;
  int64_t count_;
};

Numbers to_numbers(const NumberText& text, const NumberTarget& target) {
  const Tensor flat = cells_to_tensor(text.cells, target.type.dtype);
  return {flat.reshaped(Shaper(text, target).choose()), text.notes};
}

}  // namespace

bool is_typed_numbers(std::string_view argument) {
  const std::string_view text = trim(argument);
  return text.starts_with('[') || is_number(text.substr(0, text.find_first_of(", ;")));
}

bool is_text_file(const std::filesystem::path& path) {
  std::string start(256, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(start.data(), std::ssize(start));
  start.resize(file.gcount());
  // A TensorProto's element type comes after the byte 0x10, and a .npy file's version has a null.
  const bool is_binary =
      start.find_first_of(std::string_view("\x10\x08\0", 3)) != std::string::npos;
  const std::string extension = to_lower(path.extension().native());
  const bool is_named = extension == ".csv" || extension == ".tsv" || extension == ".txt";
  return has_utf16_mark(start) || (is_named && !start.starts_with("\x93NUMPY")) ||
         (!is_binary && !start.empty() && extension != ".pb");
}

Numbers parse_numbers(std::string_view text, const NumberTarget& target) {
  try {
    return to_numbers(read_list(text), target);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    constexpr std::string_view kOnlyLine = "line 1: ";
    fail(error.code(), "input '{}': {}", target.name,
         message.substr(message.starts_with(kOnlyLine) ? kOnlyLine.size() : 0));
  }
}

Numbers load_numbers(const std::filesystem::path& path, const NumberTarget& target) {
  std::error_code unknown;
  if (const uintmax_t bytes = std::filesystem::file_size(path, unknown);
      !unknown && bytes > kMaxTextBytes) {
    fail(ErrorCode::kUnsupported, "'{}': expected at most {} of text, found {}; use a .npy file",
         path.native(), format_bytes(kMaxTextBytes), format_bytes(static_cast<int64_t>(bytes)));
  }
  const std::string text = read_text(path);
  try {
    return to_numbers(read_table(text), target);
  } catch (const Error& error) {
    fail(error.code(), "input '{}' from '{}': {}", target.name, path.native(), error.what());
  }
}

}  // namespace tiercel::cli
