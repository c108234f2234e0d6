#include "ops/lookup.h"

#include <bit>
#include <cmath>

#include "ops/axis_map.h"
#include "ops/hash_salt.h"

namespace tiercel {
namespace {

/// About what hashing a key and following its bucket cost, in simple operations.
constexpr int64_t kLookupCost = 32;

template <class T>
Tensor copy_list(std::span<const T> elements) {
  return Tensor::borrow(elements, {std::ssize(elements)}).to(dtype_of<T>());
}

Tensor copy_flat(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  require(dtype == DType::kString || (is_numeric(dtype) && !is_packed(dtype)),
          "expected a list of strings or of numbers of 8 bits or more, found {}", dtype);
  return TensorAccess::copy_of(dtype, TensorAccess::elements(tensor),
                               {static_cast<int64_t>(tensor.size())});
}

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  for (const auto& [key, value] : attributes.entries()) {
    if (key == name) {
      return &value;
    }
  }
  return nullptr;
}

bool is_empty_list(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (requires { value.capacity(); }) {
          return value.empty();
        }
        return false;
      },
      attribute);
}

int64_t key_of(double value) {
  if (std::isnan(value)) {
    return -1;  // The bits of one NaN.
  }
  return value == 0 ? 0 : std::bit_cast<int64_t>(value);
}

std::vector<int64_t> number_keys(const Tensor& keys) {
  if (!is_float(keys.dtype())) {
    return to_vector<int64_t>(keys);
  }
  std::vector<int64_t> bits;
  for (const double key : to_vector<double>(keys)) {
    bits.push_back(key_of(key));
  }
  return bits;
}

}  // namespace

Tensor attribute_as_list(const Attributes& attributes, std::string_view name) {
  const Attribute* attribute = find_attribute(attributes, name);
  require(attribute != nullptr, "the attribute '{}' is missing", name);
  if (const auto* integer = std::get_if<int64_t>(attribute)) {
    return copy_list<int64_t>({integer, 1});
  }
  if (const auto* real = std::get_if<float>(attribute)) {
    return copy_list<float>({real, 1});
  }
  if (const auto* text = std::get_if<std::string>(attribute)) {
    return copy_list<std::string>({text, 1});
  }
  if (const auto* integers = std::get_if<Integers>(attribute)) {
    return copy_list<int64_t>(*integers);
  }
  if (const auto* reals = std::get_if<std::vector<float>>(attribute)) {
    return copy_list<float>(*reals);
  }
  if (const auto* strings = std::get_if<Strings>(attribute)) {
    return copy_list<std::string>(*strings);
  }
  return copy_flat(attributes.get<Tensor>(name));
}

std::string_view only_attribute(const Attributes& attributes,
                                std::initializer_list<std::string_view> names) {
  std::vector<std::string_view> filled;
  std::vector<std::string_view> empty;
  for (const std::string_view name : names) {
    if (const Attribute* attribute = find_attribute(attributes, name)) {
      (is_empty_list(*attribute) ? empty : filled).push_back(name);
    }
  }
  if (filled.size() > 1 || (filled.empty() && empty.empty())) {
    fail(ErrorCode::kInvalidArgument, "expected exactly one of the attributes {}; found {}",
         join(names), filled.size());
  }
  return filled.empty() ? empty.front() : filled.front();
}

void ElementList::gather(std::span<const int64_t> positions, void* target, const void* fill) const {
  gather_slices(ThreadPool::serial(), {0, {1, size(), 1}, std::ssize(positions), data(), target},
                dtype(), positions.data(), fill);
}

KeyIndex::KeyIndex(Tensor keys) : keys_(std::move(keys)), salt_(hash_salt()) {
  int64_t position = 0;
  if (keys_.dtype() == DType::kString) {
    strings_.reserve(keys_.size());
    for (const std::string& key : keys_.span<std::string>()) {
      strings_[key] = position++;
    }
    return;
  }
  numbers_.reserve(keys_.size());
  for (const int64_t key : number_keys(keys_)) {
    numbers_[key ^ salt_] = position++;
  }
}

int64_t KeyIndex::find(std::string_view key) const {
  const auto found = strings_.find(key);
  return found != strings_.end() ? found->second : kNotFound;
}

int64_t KeyIndex::find_number(int64_t key) const {
  const auto found = numbers_.find(key ^ salt_);
  return found != numbers_.end() ? found->second : kNotFound;
}

bool KeyIndex::accepts(DType dtype) const {
  return dtype == keys_.dtype() || (is_integer(dtype) && is_integer(keys_.dtype()));
}

std::span<int64_t> KeyIndex::find_input(const KernelContext& context, size_t input) const {
  const int64_t count = context.input(input).size();
  auto* positions = context.scratch<int64_t>(count);
  const auto find_each = [&](const auto& position_of) {
    context.pool.run_ranges(count, kLookupCost, [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        positions[i] = position_of(i);
      }
    });
  };
  if (keys_.dtype() == DType::kString) {
    const auto* strings = context.input(input).as<const StringRef>();
    find_each([&](int64_t i) { return find(strings[i].view()); });
  } else if (is_float(keys_.dtype())) {
    const auto* reals = context.read<double>(input);
    find_each([&](int64_t i) { return find_number(key_of(reals[i])); });
  } else {
    const auto* integers = context.read<int64_t>(input);
    find_each([&](int64_t i) { return find_number(integers[i]); });
  }
  return {positions, static_cast<size_t>(count)};
}

std::vector<int64_t> KeyIndex::find_all(const Tensor& keys) const {
  std::vector<int64_t> positions;
  positions.reserve(keys.size());
  if (keys.dtype() == DType::kString) {
    for (const std::string& key : keys.span<std::string>()) {
      positions.push_back(find(key));
    }
  } else {
    for (const int64_t key : number_keys(keys)) {
      positions.push_back(find_number(key));
    }
  }
  return positions;
}

}  // namespace tiercel
