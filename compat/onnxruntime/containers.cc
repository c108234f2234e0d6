// Sequences and maps. What is taken out of one is a copy, and a map lists its keys sorted.
#include <cstring>
#include <numeric>

#include "functions.h"
#include "value.h"

namespace tiercel::ort {
namespace {

using Order = std::vector<size_t>;

/// Of equal keys, the first counts.
template <class Key>
Order sorted_distinct(std::span<const Key> keys) {
  Order order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key_at = [&](size_t index) -> const Key& { return keys[index]; };
  std::ranges::stable_sort(order, {}, key_at);
  const auto are_equal = [&](size_t a, size_t b) { return keys[a] == keys[b]; };
  order.erase(std::unique(order.begin(), order.end(), are_equal), order.end());
  return order;
}

Order order_of(const Tensor& keys) {
  return keys.dtype() == DType::kString ? sorted_distinct(keys.span<std::string>())
                                        : sorted_distinct(keys.span<int64_t>());
}

Tensor gather(const Tensor& source, const Order& order, std::shared_ptr<Allocator> allocator) {
  require(source.byte_size() >= source.size(), "a map cannot hold {}", to_string(source.dtype()));
  Tensor result = Tensor::allocate(source.dtype(), {std::ssize(order)}, std::move(allocator));
  for (size_t i = 0; i < order.size(); ++i) {
    if (source.dtype() == DType::kString) {
      result.mutable_span<std::string>()[i] = source.span<std::string>()[order[i]];
    } else {
      const size_t width = source.byte_size() / source.size();
      std::memcpy(static_cast<char*>(result.mutable_data()) + i * width,
                  static_cast<const char*>(source.data()) + order[i] * width, width);
    }
  }
  return result;
}

Value make_map(std::span<const OrtValue* const> parts) {
  if (parts.size() != 2) {
    fail(OrtErrorCode::kFail, "expected the keys and the values of a map, found {} parts",
         parts.size());
  }
  const Tensor& keys = tensor_of(parts[0]);
  const Tensor& values = tensor_of(parts[1]);
  if (keys.dtype() != DType::kString && keys.dtype() != DType::kInt64) {
    fail(OrtErrorCode::kFail, "expected keys of string or int64, found {}",
         to_string(keys.dtype()));
  }
  if (keys.shape().size() > 1 || values.shape().size() > 1 || keys.size() != values.size()) {
    fail(OrtErrorCode::kFail, "expected as many keys as values, along one axis, found {} and {}",
         to_string(keys.shape()), to_string(values.shape()));
  }
  const Order order = order_of(keys);
  return Value::map(gather(keys, order, nullptr), gather(values, order, nullptr));
}

Value make_sequence(std::span<const OrtValue* const> parts) {
  std::vector<Value> elements;
  for (const OrtValue* part : parts) {
    const Value& element = elements.emplace_back(given(part).value);
    const Value& first = elements.front();
    if (element.kind() != first.kind() || (element.kind() == ValueKind::kTensor &&
                                           element.tensor().dtype() != first.tensor().dtype())) {
      fail(OrtErrorCode::kFail, "element {} of a sequence is not of the first one's type",
           elements.size() - 1);
    }
  }
  return Value::sequence(std::move(elements));
}

/// A container never changes, so only a tensor needs copying.
OrtValue copy_of(const Value& element, OrtAllocator* allocator) {
  if (element.kind() != ValueKind::kTensor) {
    return {element};
  }
  const OrtMemoryInfo& memory = info_of(allocator);
  const Tensor copy = Tensor::allocate(element.tensor().dtype(), element.tensor().shape(),
                                       memory.device(), for_tensors(allocator));
  copy.copy_from(element.tensor());
  return {copy, memory};
}

OrtValue part_of(const Value& map, int index, OrtAllocator* allocator) {
  require(info_of(allocator).device() == Device{},
          "expected an allocator of the CPU for a map, found one of a GPU");
  const Order order = order_of(map.keys());
  if (index == 0 || map.values().kind() == ValueKind::kTensor) {
    const Tensor& part = index == 0 ? map.keys() : map.values().tensor();
    return {gather(part, order, for_tensors(allocator)), info_of(allocator)};
  }
  std::vector<Value> values;
  for (const size_t entry : order) {
    values.push_back(map.values().elements()[entry]);
  }
  return {Value::sequence(std::move(values))};
}

}  // namespace

void CreateValue(const OrtValue* const* parts, size_t count, ONNXType type, OrtValue** out) {
  if (count == 0 || (type != ONNXType::kSequence && type != ONNXType::kMap)) {
    fail(OrtErrorCode::kFail,
         "expected a sequence or a map of at least one value, found the type {} of {}",
         static_cast<int>(type), count);
  }
  hand_out(out, type == ONNXType::kMap ? make_map(given(parts, count))
                                       : make_sequence(given(parts, count)));
}

void GetValueCount(const OrtValue* value, size_t* out) {
  const ValueKind kind = given(value).value.kind();
  if (kind != ValueKind::kSequence && kind != ValueKind::kMap) {
    fail(OrtErrorCode::kFail, "expected a sequence or a map, found {}", to_string(kind));
  }
  given(out) = kind == ValueKind::kMap ? 2 : value->value.elements().size();
}

void GetValue(const OrtValue* value, int index, OrtAllocator* allocator, OrtValue** out) {
  size_t count = 0;
  GetValueCount(value, &count);
  const bool is_map = value->value.kind() == ValueKind::kMap;
  if (index < 0 || static_cast<size_t>(index) >= count) {
    fail(OrtErrorCode::kFail, "expected the index of one of {} values, found {}", count, index);
  }
  hand_out(out, is_map ? part_of(value->value, index, allocator)
                       : copy_of(value->value.elements()[index], allocator));
}

}  // namespace tiercel::ort
