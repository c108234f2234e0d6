#include "tiercel/value.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/memory_budget.h"
#include "tensor/value_access.h"

namespace tiercel {

/// A sequence is the first `count_` of the slots, and a map's values are the one slot. Slots from
/// `used` on are spare, and each can be claimed once.
struct Value::Items {
  Items(std::vector<Value> slots, size_t used) : slots(std::move(slots)), used(used) {
    charge.add(std::ssize(this->slots) * int64_t{sizeof(Value)} + kBytesOfHandle);
  }

  MemoryCharge charge;
  std::vector<Value> slots;
  std::atomic<size_t> used;
};

namespace {

template <class Key, class View = Key>
void require_distinct(const Tensor& keys) {
  std::unordered_set<View> seen;
  for (const Key& key : keys.span<Key>()) {
    require(seen.insert(key).second, "expected distinct keys, found '{}' twice", key);
  }
}

}  // namespace

std::string_view to_string(ValueKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"nothing", "tensor", "sequence", "map", "optional", "sparse tensor"});
  return kNames.at(static_cast<size_t>(kind));
}

Value::Value(Tensor tensor)
    : kind_(tensor.dtype() == DType::kUndefined ? ValueKind::kNone : ValueKind::kTensor),
      tensor_(std::move(tensor)) {}

Value Value::sequence(std::vector<Value> elements) {
  Value value;
  value.kind_ = ValueKind::kSequence;
  value.count_ = elements.size();
  value.items_ = std::make_shared<Items>(std::move(elements), value.count_);
  return value;
}

Value Value::map(const Tensor& keys, Value values) {
  const DType key_type = keys.dtype();
  require((key_type == DType::kInt64 || key_type == DType::kString) && keys.shape().size() == 1,
          "expected the keys of a map to be one axis of int64 or string, found {}{}", key_type,
          to_string(keys.shape()));
  if (values.kind() == ValueKind::kTensor) {
    require(values.tensor().shape() == keys.shape(),
            "expected a value for each of {} keys, found the shape {}", keys.size(),
            to_string(values.tensor().shape()));
  } else {
    require(values.elements().size() == keys.size(),
            "expected a value for each of {} keys, found {}", keys.size(),
            values.elements().size());
  }
  key_type == DType::kInt64 ? require_distinct<int64_t>(keys)
                            : require_distinct<std::string, std::string_view>(keys);
  // A tensor that began empty could later change its length, but a view of it cannot.
  return ValueAccess::map_unchecked(keys.reshaped(keys.shape()),
                                    values.kind() == ValueKind::kTensor
                                        ? values.tensor().reshaped(keys.shape())
                                        : std::move(values));
}

Value ValueAccess::map_unchecked(Tensor keys, Value values) {
  std::vector<Value> slots;
  slots.push_back(std::move(values));
  Value value = Value::sequence(std::move(slots));
  value.kind_ = ValueKind::kMap;
  value.tensor_ = std::move(keys);
  return value;
}

Value ValueAccess::append(const Value& sequence, Tensor element) {
  const std::span<const Value> elements = sequence.elements();
  Value longer = sequence;
  ++longer.count_;
  size_t expected = elements.size();
  if (longer.count_ > longer.items_->slots.size() ||
      !longer.items_->used.compare_exchange_strong(expected, longer.count_)) {
    std::vector<Value> slots(2 * longer.count_);
    std::copy(elements.begin(), elements.end(), slots.begin());
    longer.items_ = std::make_shared<Value::Items>(std::move(slots), longer.count_);
  }
  longer.items_->slots[elements.size()] = std::move(element);
  return longer;
}

void Value::expect_kind(ValueKind expected) const {
  require(kind_ == expected, "expected {}, found {}", to_string(expected), to_string(kind_));
}

const Tensor& Value::tensor() const {
  expect_kind(ValueKind::kTensor);
  return tensor_;
}

// A value that was moved from keeps its kind, but has no items.
std::span<const Value> Value::elements() const {
  expect_kind(ValueKind::kSequence);
  require(items_ != nullptr, "expected sequence, found one that was moved from");
  return {items_->slots.data(), count_};
}

const Tensor& Value::keys() const {
  expect_kind(ValueKind::kMap);
  return tensor_;
}

const Value& Value::values() const {
  expect_kind(ValueKind::kMap);
  require(items_ != nullptr, "expected map, found one that was moved from");
  return items_->slots.front();
}

}  // namespace tiercel
