// Values to and from C++'s own containers, nested at will.
//
//     std::vector<std::map<std::string, float>> rows = ...;
//     auto results = session.run({{"rows", tiercel::to_value(rows)}});
//     auto labels = tiercel::from_value<std::vector<std::string>>(results[0]);
//
// | C++                                       | Value                                        |
// |-------------------------------------------|----------------------------------------------|
// | Value, Tensor                             | Itself; the memory is shared                 |
// | A number or a string                      | A tensor of rank 0                           |
// | std::vector of numbers or strings         | A tensor of rank 1                           |
// | std::span of numbers or strings           | A tensor of rank 1 over the same memory      |
// | std::vector of anything else              | A sequence                                   |
// | std::map with int64_t or std::string keys | A map; std::unordered_map is taken too       |
// | std::optional                             | What it holds, or a Value that holds nothing |
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tiercel/dtype.h"
#include "tiercel/error.h"
#include "tiercel/tensor.h"
#include "tiercel/value.h"

namespace tiercel {

/// The Value for `native`. Tensors are shared and spans are viewed, so a span's memory must outlive
/// the Value. A vector of numbers or strings is taken over if `native` is an rvalue, else copied.
template <class Native>
Value to_value(Native&& native);

/// `value` as a `Native`. Tensors are shared, and a span of const elements is valid while `value`
/// is. A vector or a span takes the elements of a tensor of any rank, and a scalar the only one.
/// Element types are never converted. Throws kInvalidArgument with `name` and the path to the
/// fault: "value[2]['key'] has the wrong map value type: expected float32, found int64".
template <class Native>
Native from_value(const Value& value, std::string_view name = "value");

namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool kIsInstance = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool kIsInstance<Template<Arguments...>, Template> = true;

template <class T>
concept Element = std::is_arithmetic_v<T> || kIsInstance<T, std::complex> ||
    std::is_same_v<T, std::string> || std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
concept Span = std::is_same_v<T, std::span<typename T::element_type, T::extent>>;

template <class T>
concept Map = std::is_same_v<typename T::value_type,
                             std::pair<const typename T::key_type, typename T::mapped_type>>;

template <Element T>
constexpr DType element_dtype() {
  if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::kComplex64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return DType::kComplex128;
  } else {
    return dtype_of<T>();
  }
}

template <class Key>
constexpr DType key_dtype() {
  static_assert(dtype_of<Key>() == DType::kInt64 || dtype_of<Key>() == DType::kString,
                "the keys of a map are int64_t or std::string");
  return dtype_of<Key>();
}

/// `part` as an rvalue if the container that it belongs to was passed as one.
template <class Container, class Part>
decltype(auto) forward_part(Part& part) {
  return static_cast<std::conditional_t<std::is_lvalue_reference_v<Container>, Part&, Part&&>>(
      part);
}

template <class T>
Tensor own(std::vector<T> elements, const Shape& shape) {
  if constexpr (std::is_same_v<T, bool>) {
    Tensor tensor = Tensor::allocate(DType::kBool, shape);
    std::copy(elements.begin(), elements.end(), tensor.mutable_span<bool>().begin());
    return tensor;
  } else {
    const auto owner = std::make_shared<std::vector<T>>(std::move(elements));
    return Tensor::borrow(element_dtype<T>(), owner->data(), owner->size() * sizeof(T), shape,
                          owner);
  }
}

template <class Vector>
Value vector_to_value(Vector&& vector) {
  if constexpr (Element<typename std::remove_cvref_t<Vector>::value_type>) {
    const Shape shape{static_cast<int64_t>(vector.size())};
    return own(std::forward<Vector>(vector), shape);
  } else {
    std::vector<Value> elements;
    elements.reserve(vector.size());
    for (auto& element : vector) {
      elements.push_back(to_value(forward_part<Vector>(element)));
    }
    return Value::sequence(std::move(elements));
  }
}

template <class Native>
Value map_to_value(Native&& map) {
  using Key = typename std::remove_cvref_t<Native>::key_type;
  using Item = typename std::remove_cvref_t<Native>::mapped_type;
  static_assert(key_dtype<Key>() != DType::kUndefined);
  std::vector<Key> keys;
  std::vector<Item> items;
  std::vector<Value> values;
  for (auto& [key, item] : map) {
    keys.push_back(key);
    if constexpr (Element<Item>) {
      items.push_back(forward_part<Native>(item));
    } else {
      values.push_back(to_value(forward_part<Native>(item)));
    }
  }
  return Value::map(to_value(std::move(keys)).tensor(),
                    Element<Item> ? to_value(std::move(items)) : to_value(std::move(values)));
}

/// Where a value lies within the outermost one. The text is made only if something is wrong.
struct Place {
  enum class Kind { kOutermost, kSequenceElement, kMapValue };

  Kind kind;
  const Place* parent = nullptr;
  int64_t index = 0;                       ///< Or an integer key.
  std::optional<std::string_view> text{};  ///< A string key, or the name of the outermost value.

  Place at_key(int64_t key) const { return {Kind::kMapValue, this, key}; }
  Place at_key(std::string_view key) const { return {Kind::kMapValue, this, 0, key}; }

  std::string path() const {
    if (parent == nullptr) {
      return std::string(text.value_or(""));
    }
    return parent->path() + "[" + (text ? "'" + std::string(*text) + "'" : std::to_string(index)) +
           "]";
  }

  [[noreturn]] void fail(std::string_view aspect, std::string_view expected,
                         std::string_view found) const {
    throw Error(ErrorCode::kInvalidArgument, path() + " has the wrong " + std::string(aspect) +
                                                 ": expected " + std::string(expected) +
                                                 ", found " + std::string(found));
  }

  void expect_kind(const Value& value, ValueKind expected) const {
    if (value.kind() == expected) {
      return;
    }
    const char* inner = kind == Kind::kMapValue ? "map value type" : "kind of sequence element";
    fail(kind == Kind::kOutermost ? "kind of value" : inner, to_string(expected),
         to_string(value.kind()));
  }

  template <class T>
  std::span<const T> elements(const Value& value) const {
    expect_kind(value, ValueKind::kTensor);
    const Tensor& tensor = value.tensor();
    if (tensor.dtype() != element_dtype<T>()) {
      fail(kind == Kind::kMapValue ? "map value type" : "element type",
           to_string(element_dtype<T>()), to_string(tensor.dtype()));
    }
    return {static_cast<const T*>(tensor.data()), tensor.size()};
  }
};

/// One of a map's scalars, as a tensor of rank 0 that keeps them all alive.
inline Tensor scalar_at(const Tensor& scalars, size_t index) {
  const auto* bytes = static_cast<const char*>(scalars.data());
  const size_t width = scalars.byte_size() / scalars.size();
  if (width == 0) {
    // Elements narrower than a byte have no address. Each is exact as a float.
    const DType dtype = scalars.dtype();
    const size_t per_byte = dtype == DType::kInt2 || dtype == DType::kUint2 ? 4 : 2;
    const Tensor byte =
        Tensor::borrow(dtype, bytes + index / per_byte, 1, {static_cast<int64_t>(per_byte)});
    return scalar_at(byte.to(DType::kFloat32), index % per_byte).to(dtype);
  }
  return Tensor::borrow(scalars.dtype(), bytes + index * width, width, {},
                        std::make_shared<Tensor>(scalars));
}

template <class Native>
Native convert(const Value& value, const Place& place);

template <class Vector>
Vector to_vector(const Value& value, const Place& place) {
  using Item = typename Vector::value_type;
  if constexpr (Element<Item>) {
    const std::span<const Item> elements = place.elements<Item>(value);
    return Vector(elements.begin(), elements.end());
  } else {
    place.expect_kind(value, ValueKind::kSequence);
    Vector items;
    items.reserve(value.elements().size());
    for (const Value& element : value.elements()) {
      const auto index = static_cast<int64_t>(items.size());
      items.push_back(convert<Item>(element, {Place::Kind::kSequenceElement, &place, index}));
    }
    return items;
  }
}

template <class Item>
Item map_item(const Value& values, size_t index, const Place& place) {
  if (values.kind() == ValueKind::kSequence) {
    return convert<Item>(values.elements()[index], place);
  }
  if constexpr (Element<Item>) {
    return place.elements<Item>(values)[index];
  } else {
    return convert<Item>(scalar_at(values.tensor(), index), place);
  }
}

template <class Native>
Native to_map(const Value& value, const Place& place) {
  using Key = typename Native::key_type;
  place.expect_kind(value, ValueKind::kMap);
  if (value.keys().dtype() != key_dtype<Key>()) {
    place.fail("map key type", to_string(key_dtype<Key>()), to_string(value.keys().dtype()));
  }
  Native map;
  size_t index = 0;
  for (const Key& key : value.keys().span<Key>()) {
    map.emplace(key,
                map_item<typename Native::mapped_type>(value.values(), index++, place.at_key(key)));
  }
  return map;
}

template <class Native>
Native convert(const Value& value, const Place& place) {
  if constexpr (std::is_same_v<Native, Value>) {
    return value;
  } else if constexpr (std::is_same_v<Native, Tensor>) {
    place.expect_kind(value, ValueKind::kTensor);
    return value.tensor();
  } else if constexpr (Element<Native>) {
    const std::span<const Native> elements = place.elements<Native>(value);
    if (elements.size() != 1) {
      place.fail("shape", "one element", to_string(value.tensor().shape()));
    }
    return elements[0];
  } else if constexpr (Span<Native>) {
    return place.elements<typename Native::value_type>(value);
  } else if constexpr (kIsInstance<Native, std::optional>) {
    if (value.kind() == ValueKind::kNone) {
      return std::nullopt;
    }
    return convert<typename Native::value_type>(value, place);
  } else if constexpr (Map<Native>) {
    return to_map<Native>(value, place);
  } else {
    static_assert(kIsInstance<Native, std::vector>, "a Value cannot become this type");
    return to_vector<Native>(value, place);
  }
}

}  // namespace detail

template <class Native>
Value to_value(Native&& native) {
  using Plain = std::remove_cvref_t<Native>;
  if constexpr (std::is_same_v<Plain, Value> || std::is_same_v<Plain, Tensor>) {
    return std::forward<Native>(native);
  } else if constexpr (std::is_same_v<Plain, std::nullopt_t>) {
    return {};
  } else if constexpr (detail::Element<Plain>) {
    std::vector<Plain> elements;
    elements.push_back(std::forward<Native>(native));
    return detail::own(std::move(elements), {});
  } else if constexpr (std::is_convertible_v<Native, std::string_view>) {
    return to_value(std::string(std::string_view(native)));
  } else if constexpr (detail::Span<Plain>) {
    return Tensor::borrow(detail::element_dtype<typename Plain::value_type>(), native.data(),
                          native.size_bytes(), {static_cast<int64_t>(native.size())});
  } else if constexpr (detail::kIsInstance<Plain, std::optional>) {
    return native ? to_value(*std::forward<Native>(native)) : Value();
  } else if constexpr (detail::Map<Plain>) {
    return detail::map_to_value(std::forward<Native>(native));
  } else {
    static_assert(detail::kIsInstance<Plain, std::vector>, "this type cannot become a Value");
    return detail::vector_to_value(std::forward<Native>(native));
  }
}

template <class Native>
Native from_value(const Value& value, std::string_view name) {
  return detail::convert<Native>(value, {detail::Place::Kind::kOutermost, nullptr, 0, name});
}

}  // namespace tiercel
