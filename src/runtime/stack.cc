#include "runtime/stack.h"

#include "ops/loop_nest.h"
#include "ops/shape_context.h"

namespace tiercel {

void Stack::reset(Stacking stacking) {
  stacking_ = stacking;
  count_ = 0;
  bytes_.clear();
  elements_.clear();
}

void Stack::push(Stream* stream, const Operand& value) {
  if (stacking_.as_sequence && value.place == Place::kHost) {
    elements_.push_back(value.to_value());
    return;
  }
  if (stacking_.as_sequence) {
    const Tensor element = Tensor::allocate(value.dtype, to_shape(value.shape));
    transfer(stream, value, Place::kHost, element.address());
    elements_.emplace_back(element);
    return;
  }
  require(count_ == 0 || value.shape == shape_,
          "iteration {} gives the shape {}, which does not stack on the {} so far", count_,
          value.shape, shape_);
  shape_ = value.shape;
  ++count_;
  const size_t filled = bytes_.size();
  const size_t needed = filled + value.size() * element_size(value.dtype);
  if (needed > bytes_.capacity()) {
    const size_t capacity = std::max(needed, 2 * filled);
    charge_.add(static_cast<int64_t>(capacity - bytes_.capacity()));
    bytes_.reserve(capacity);
  }
  bytes_.resize(needed);
  transfer(stream, value, Place::kHost, bytes_.data() + filled);
}

void Stack::move_to(Operand& output, ThreadPool& pool) {
  if (stacking_.as_sequence) {
    output.structured = Value::sequence(std::exchange(elements_, {}));
    return;
  }
  const size_t axis = normalize_axis(stacking_.axis, shape_.size() + 1);
  const int64_t size = element_count(shape_);
  const Sizes shape = with_axis(shape_, axis, count_);
  output.resize(shape);
  if (!bytes_.empty()) {
    const int64_t first = stacking_.reversed ? bytes_of(output.dtype, (count_ - 1) * size) : 0;
    const Sizes strides = with_axis(dense_strides(shape_), axis, stacking_.reversed ? -size : size);
    copy_strided(pool, output.dtype, shape, {bytes_.data() + first, strides},
                 {output.data, output.strides()});
  }
}

}  // namespace tiercel
