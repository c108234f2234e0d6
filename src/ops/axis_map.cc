#include "ops/axis_map.h"

#include <algorithm>
#include <cstring>

namespace tiercel {

void gather_slices(ThreadPool& pool, const AxisPass& pass, DType dtype, const int64_t* positions,
                   const void* fill) {
  const AroundAxis shape = pass.source_shape;
  const int64_t length = pass.target_length;
  with_word_type(element_size(dtype), [&]<class Word>(Word filler) {
    if (fill != nullptr) {
      std::memcpy(&filler, fill, sizeof(Word));
    }
    pool.run_ranges(shape.outer * length, shape.inner, [&](Range range, int) {
      const Word* source =
          static_cast<const Word*>(pass.source) + range.begin / length * shape.length * shape.inner;
      Word* target = static_cast<Word*>(pass.target) + range.begin * shape.inner;
      int64_t index = range.begin % length;
      for (int64_t slice = range.begin; slice < range.end; ++slice) {
        const int64_t position = positions[index];
        if (position < 0) {
          std::fill_n(target, shape.inner, filler);
        } else if (shape.inner == 1) {
          *target = source[position];
        } else {
          std::copy_n(source + position * shape.inner, shape.inner, target);
        }
        target += shape.inner;
        if (++index == length) {
          index = 0;
          source += shape.length * shape.inner;
        }
      }
    });
  });
}

void for_each_axis_pass(KernelContext& context, Sizes axes, const Operand& source, void* target,
                        FunctionRef<void(const AxisPass&)> run_pass) {
  const Sizes& final_shape = context.output().shape;
  Sizes shape = source.shape;
  if (axes.empty()) {
    convert(source.dtype, source.data, source.dtype, target, source.size());
  }
  // Shrinking first keeps every intermediate small. Inner axes, whose slices are short and so
  // slow to copy, grow while the array is still small, and shrink when it has become so.
  std::sort(axes.begin(), axes.end(), [&](int64_t a, int64_t b) {
    const auto turn = [&](int64_t axis) {
      return final_shape[axis] < shape[axis] ? axis : 2 * std::ssize(shape) - axis;
    };
    return turn(a) < turn(b);
  });
  const void* current = source.data;
  for (const int64_t axis : axes) {
    const AroundAxis before = around_axis(shape, axis);
    shape[axis] = final_shape[axis];
    void* next =
        axis == axes.back() ? target : context.scratch<std::byte>(byte_count(source.dtype, shape));
    run_pass({static_cast<size_t>(axis), before, shape[axis], current, next});
    current = next;
  }
}

}  // namespace tiercel
