// The pieces that each string of a tensor was cut into, until the longest row is known.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "ops/kernel.h"
#include "ops/shape_context.h"

namespace tiercel {

/// Makes output 0 strings of the input's shape, with one more axis whose size depends on the data.
inline void infer_pieces(ShapeContext& context) {
  context.require_dtype(0, DType::kString);
  context.output() = Type::tensor(DType::kString, context.type(0).shape);
  if (context.output().shape) {
    context.output().shape->push_back(context.late());
  }
}

class Pieces {
 public:
  /// The text must stay valid until `write`.
  void add(std::string_view piece) {
    charge_.add(2 * sizeof(std::string_view));  // The list may have as much to spare.
    pieces_.push_back(piece);
  }

  /// Ends the pieces of one string, and returns their number.
  int64_t end_row() {
    const int64_t count = std::ssize(pieces_) - starts_.back();
    starts_.push_back(std::ssize(pieces_));
    longest_ = std::max(longest_, count);
    return count;
  }

  int64_t longest() const { return longest_; }

  /// Sizes output 0 and fills it with rows of `width` strings, which is 0 or at least `longest()`.
  void write(KernelContext& context, int64_t width, StringRef padding) const {
    Sizes shape = context.input(0).shape;
    shape.push_back(width);
    context.output().resize(shape);
    auto* next = context.output().as<StringRef>();
    for (size_t row = 0; width > 0 && row + 1 < starts_.size(); ++row) {
      for (int64_t piece = starts_[row]; piece < starts_[row + 1]; ++piece) {
        *next++ = context.strings.add(std::string(pieces_[piece]));
      }
      next = std::fill_n(next, width - (starts_[row + 1] - starts_[row]), padding);
    }
  }

 private:
  MemoryCharge charge_;
  std::vector<std::string_view> pieces_;
  std::vector<int64_t> starts_{0};
  int64_t longest_ = 0;
};

}  // namespace tiercel
