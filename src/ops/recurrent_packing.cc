// W is packed as one matrix for all directions, and R as one or two for each direction.
#include "ops/recurrent.h"

namespace tiercel {

template <class T>
int64_t RecurrentPacking<T>::first_columns(int64_t hidden) const {
  const bool waits = options_.cell == RecurrentCell::kGru && !options_.linear_before_reset;
  return (waits ? 2 : options_.gates) * hidden;
}

template <class T>
int64_t RecurrentPacking<T>::size(RecurrentInput input, std::span<const int64_t> shape) const {
  const int64_t depth = shape[2];
  if (input == kRecurrentInputWeights) {
    return math_.packed_size(depth, shape[0] * shape[1]);
  }
  const int64_t first = first_columns(depth);
  return shape[0] * (math_.packed_size(depth, first) + math_.packed_size(depth, shape[1] - first));
}

template <class T>
void RecurrentPacking<T>::pack(RecurrentInput input, std::span<const int64_t> shape,
                               const T* weights, T* packed) const {
  const int64_t depth = shape[2];
  const auto pack_next = [&](int64_t columns) {
    math_.pack({weights, depth, 1, columns, depth}, packed);
    weights += columns * depth;
    packed += math_.packed_size(depth, columns);
  };
  if (input == kRecurrentInputWeights) {
    pack_next(shape[0] * shape[1]);
    return;
  }
  for (int64_t direction = 0; direction < shape[0]; ++direction) {
    pack_next(first_columns(depth));
    pack_next(shape[1] - first_columns(depth));
  }
}

template class RecurrentPacking<float>;
template class RecurrentPacking<double>;

}  // namespace tiercel
