#include "ops/axis_map.h"

#include <algorithm>
#include <cstring>

namespace tiercel {

namespace {

/// Copies the slices at `positions` of one outer index.
template <class Word>
void gather_run(const Word* source, std::span<const int64_t> positions, int64_t inner, Word filler,
                Word* target) {
  if (inner == 1) {
#pragma GCC unroll 4
    for (const int64_t position : positions) {
      *target++ = position < 0 ? filler : source[position];
    }
    return;
  }
  for (const int64_t position : positions) {
    target = position < 0 ? std::fill_n(target, inner, filler)
                          : std::copy_n(source + position * inner, inner, target);
  }
}

}  // namespace

void gather_slices(ThreadPool& pool, const AxisPass& pass, DType dtype, const int64_t* positions,
                   const void* fill) {
  const AroundAxis shape = pass.source_shape;
  const int64_t length = pass.target_length;
  with_word_type(element_size(dtype), [&]<class Word>(Word filler) {
    if (fill != nullptr) {
      std::memcpy(&filler, fill, sizeof(Word));
    }
    pool.run_ranges(shape.outer * length, shape.inner, [&](Range range, int) {
      for (int64_t slice = range.begin; slice < range.end;) {
        const int64_t count = std::min(length - slice % length, range.end - slice);
        gather_run(
            static_cast<const Word*>(pass.source) + slice / length * shape.length * shape.inner,
            std::span(positions + slice % length, count), shape.inner, filler,
            static_cast<Word*>(pass.target) + slice * shape.inner);
        slice += count;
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
