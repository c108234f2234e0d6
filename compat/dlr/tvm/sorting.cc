// The sorts that TVM's kernels leave to its runtime. All are stable, and rank NaN highest.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "tensors.h"
#include "tvm/services.h"

namespace tiercel::dlr {
namespace {

const TvmValue& argument(TvmArguments arguments, size_t index, std::initializer_list<int> codes) {
  require(index < arguments.values.size() && std::ranges::count(codes, arguments.codes[index]) > 0,
          "argument {} of a sort is missing, or has the wrong type", index);
  return arguments.values[index];
}

Tensor tensor_at(TvmArguments arguments, size_t index) {
  return view_of(
      *static_cast<DLTensor*>(argument(arguments, index, {kTvmTensor, kTvmArray}).handle));
}

int64_t integer_at(TvmArguments arguments, size_t index) {
  return argument(arguments, index, {kTvmInteger}).integer;
}

/// The order of each line of a tensor along one axis.
class Ranking {
 public:
  /// `counts`, if it is set, has for each line how many of its first elements to sort.
  Ranking(const Tensor& keys, int64_t axis, bool ascends, const Tensor& counts = {}) : keys_(keys) {
    const Shape& shape = keys.shape();
    axis_ = axis < 0 ? axis + std::ssize(shape) : axis;
    require(axis_ >= 0 && axis_ < std::ssize(shape), "cannot sort {} along axis {}",
            to_string(shape), axis);
    length_ = shape[axis_];
    stride_ = count_elements({shape.begin() + axis_ + 1, shape.end()});
    lines_ = length_ > 0 ? std::ssize(keys) / length_ : 0;
    order_.resize(keys.size());
    if (is_float(keys.dtype())) {
      sort<double>(ascends, counts);
    } else if (keys.dtype() == DType::kUint64) {
      sort<uint64_t>(ascends, counts);
    } else {
      sort<int64_t>(ascends, counts);
    }
  }

  /// The targets of these two may be shorter along the axis.
  void write_indices(const Tensor& target) const {
    const Tensor indices = Tensor::allocate(DType::kInt64, target.shape());
    const std::span<int64_t> elements = indices.mutable_span<int64_t>();
    for_each_place(
        target, [&](int64_t place, int64_t /*line*/, int64_t index) { elements[place] = index; });
    target.copy_from(indices.to(target.dtype()));
  }

  void write_values(const Tensor& target) const {
    require(target.dtype() == keys_.dtype(), "expected a sort to keep its element type");
    const Tensor sorted = Tensor::allocate(target.dtype(), target.shape());
    const size_t width = count_bytes(target.dtype(), {});
    for_each_place(target, [&](int64_t place, int64_t line, int64_t index) {
      std::memcpy(static_cast<char*>(sorted.mutable_data()) + place * width,
                  static_cast<const char*>(keys_.data()) + offset(line, index, length_) * width,
                  width);
    });
    target.copy_from(sorted);
  }

 private:
  int64_t offset(int64_t line, int64_t index, int64_t length) const {
    return (line / stride_ * length + index) * stride_ + line % stride_;
  }

  template <class Key>
  void sort(bool ascends, const Tensor& counts) {
    const bool has_counts = counts.dtype() != DType::kUndefined;
    require(!has_counts || std::ssize(counts) == lines_, "expected {} counts for a sort, found {}",
            lines_, counts.size());
    const Tensor converted = keys_.to(dtype_of<Key>());
    const std::span<const Key> keys = converted.span<Key>();
    const auto is_less = [](Key a, Key b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    for (int64_t line = 0; line < lines_; ++line) {
      const auto first = order_.begin() + line * length_;
      std::iota(first, first + length_, 0);
      const int64_t count = has_counts ? counts.span<int32_t>()[line] : length_;
      const Key* own = keys.data() + offset(line, 0, length_);
      std::stable_sort(
          first, first + std::clamp<int64_t>(count, 0, length_), [&](int64_t a, int64_t b) {
            return is_less(own[(ascends ? a : b) * stride_], own[(ascends ? b : a) * stride_]);
          });
    }
  }

  void for_each_place(const Tensor& target,
                      FunctionRef<void(int64_t place, int64_t line, int64_t index)> visit) const {
    Shape expected = keys_.shape();
    if (target.shape().size() == expected.size()) {
      expected[axis_] = std::min(length_, target.shape()[axis_]);
    }
    require(target.shape() == expected, "expected {} as the result of a sort, found {}",
            to_string(expected), to_string(target.shape()));
    for (int64_t line = 0; line < lines_; ++line) {
      for (int64_t rank = 0; rank < expected[axis_]; ++rank) {
        visit(offset(line, rank, expected[axis_]), line, order_[line * length_ + rank]);
      }
    }
  }

  Tensor keys_;
  int64_t axis_;
  int64_t length_;
  int64_t stride_;
  int64_t lines_;
  std::vector<int64_t> order_;
};

/// The keys, the result, the axis and whether it ascends.
template <auto kWrite>
void sort_whole(TvmArguments arguments) {
  const Ranking ranking(tensor_at(arguments, 0), integer_at(arguments, 2),
                        integer_at(arguments, 3) != 0);
  (ranking.*kWrite)(tensor_at(arguments, 1));
}

/// The same, with the number of valid keys in each line after the keys.
void sort_valid(TvmArguments arguments) {
  Ranking(tensor_at(arguments, 0), integer_at(arguments, 3), integer_at(arguments, 4) != 0,
          tensor_at(arguments, 1))
      .write_indices(tensor_at(arguments, 2));
}

/// The keys, one or two results, k, the axis, which results those are, and whether it ascends.
void sort_top(TvmArguments arguments) {
  const size_t count = arguments.values.size();
  const std::string_view wanted = argument(arguments, count - 2, {kTvmText}).text;
  const Ranking ranking(tensor_at(arguments, 0), integer_at(arguments, count - 3),
                        integer_at(arguments, count - 1) != 0);
  if (wanted != "indices") {
    ranking.write_values(tensor_at(arguments, 1));
  }
  if (wanted != "values") {
    ranking.write_indices(tensor_at(arguments, wanted == "both" ? 2 : 1));
  }
}

constexpr auto kFunctions = std::to_array<OutsideFunction>({
    {"tvm.contrib.sort.argsort", sort_whole<&Ranking::write_indices>},
    {"tvm.contrib.sort.sort", sort_whole<&Ranking::write_values>},
    {"tvm.contrib.sort.argsort_nms", sort_valid},
    {"tvm.contrib.sort.topk", sort_top},
});

}  // namespace

const OutsideFunction* find_outside_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &OutsideFunction::name);
  return found != kFunctions.end() ? found : nullptr;
}

}  // namespace tiercel::dlr
