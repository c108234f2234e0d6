#include "tensor/sizes.h"

#include "base/integer.h"
#include "tensor/dtype.h"

namespace tiercel {

int64_t element_count(std::span<const int64_t> sizes) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count)) {
      fail(ErrorCode::kInvalidArgument, "the shape [{}] {}", join(sizes),
           size < 0 ? "has a negative size" : "has more elements than 64 bits can count");
    }
    empty = empty || size == 0;
  }
  return empty ? 0 : count;
}

int64_t byte_count(DType dtype, std::span<const int64_t> sizes) {
  return bytes_of(dtype, element_count(sizes));
}

Sizes dense_strides(const Sizes& sizes) {
  Sizes strides(sizes.size());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  return strides;
}

AroundAxis around_axis(const Sizes& sizes, size_t axis) {
  return {element_count(sizes.slice(0, axis)), sizes[axis],
          element_count(sizes.slice(axis + 1, sizes.size()))};
}

}  // namespace tiercel
