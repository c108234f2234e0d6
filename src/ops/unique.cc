// Unique: equal slices meet in a hash table, so only distinct ones are ever sorted.
#include <algorithm>
#include <bit>
#include <numeric>
#include <string_view>

#include "ops/axis_map.h"
#include "ops/hash_salt.h"
#include "ops/op_def.h"
#include "ops/order_key.h"
#include "tensor/strings.h"

namespace tiercel {
namespace {

enum Output : size_t { kValues, kFirstPositions, kInverse, kCounts };

void infer_unique(ShapeContext& context) {
  const Dim count = context.late();
  const std::optional<Dims>& input = context.type(0).shape;
  if (!context.attributes.has("axis")) {
    context.output().shape = Dims{count};
  } else if (input) {
    Dims& shape = context.output().shape.emplace(*input);
    shape[normalize_axis(context.attributes.get<int64_t>("axis"), shape.size())] = count;
  }
  for (size_t i = kFirstPositions; i < context.output_count(); ++i) {
    context.output(i) = Type::tensor(DType::kInt64, Dims{i == kInverse ? context.late() : count});
  }
}

/// The slices as rows of keys, which compare as the elements do.
template <class Key>
struct Rows {
  const Key* keys;
  int64_t count;
  int64_t width;

  std::span<const Key> operator[](int64_t row) const {
    return std::span(keys + row * width, width);
  }
};

template <class Element, class ToKey>
auto make_rows(KernelContext& context, const Element* elements, const AroundAxis& shape,
               ToKey to_key) {
  using Key = decltype(to_key(*elements));
  const int64_t width = shape.outer * shape.inner;
  Key* keys = context.scratch<Key>(width * shape.length);
  for (int64_t outer = 0; outer < shape.outer; ++outer) {
    for (int64_t row = 0; row < shape.length; ++row) {
      for (int64_t inner = 0; inner < shape.inner; ++inner) {
        keys[row * width + outer * shape.inner + inner] = to_key(*elements++);
      }
    }
  }
  return Rows<Key>{keys, shape.length, width};
}

/// Every bit of the result depends on every bit of the keys.
template <class Key>
uint64_t hash_of(std::span<const Key> row, uint64_t salt) {
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  uint64_t hash = salt;
  for (const Key& key : row) {
    hash += std::hash<Key>{}(key);
    hash = (hash ^ (hash >> 32U)) * kOddMultiplier;
    hash = (hash ^ (hash >> 32U)) * kOddMultiplier;
  }
  return hash ^ (hash >> 32U);
}

struct Groups {
  /// For each row, the first that equals it.
  const int64_t* leaders;
  /// The rows that lead a group, in the order of the output.
  std::span<const int64_t> distinct;
};

template <class Key>
Groups group_rows(KernelContext& context, const Rows<Key>& rows) {
  constexpr int64_t kFree = -1;
  auto* leaders = context.scratch<int64_t>(rows.count);
  auto* distinct = context.scratch<int64_t>(rows.count);
  const uint64_t capacity = std::bit_ceil(static_cast<uint64_t>(2 * rows.count));
  auto* table = context.scratch<int64_t>(static_cast<int64_t>(capacity));
  std::fill_n(table, capacity, kFree);
  const auto salt = static_cast<uint64_t>(hash_salt());
  int64_t count = 0;
  for (int64_t row = 0; row < rows.count; ++row) {
    uint64_t place = hash_of(rows[row], salt) & (capacity - 1);
    while (table[place] != kFree && !std::ranges::equal(rows[table[place]], rows[row])) {
      place = (place + 1) & (capacity - 1);
    }
    if (table[place] == kFree) {
      table[place] = row;
      distinct[count++] = row;
    }
    leaders[row] = table[place];
  }
  if (context.attributes.flag("sorted", true)) {
    std::sort(distinct, distinct + count, [&](int64_t a, int64_t b) {
      return std::ranges::lexicographical_compare(rows[a], rows[b]);
    });
  }
  return {leaders, std::span(distinct, count)};
}

Groups group_slices(KernelContext& context, AroundAxis shape) {
  const Operand& input = context.input(0);
  if (input.dtype == DType::kString) {
    const auto text_of = [](StringRef string) { return string.view(); };
    return group_rows(context, make_rows(context, input.as<StringRef>(), shape, text_of));
  }
  Rows<uint64_t> rows{};
  if (is_complex(input.dtype)) {
    shape.inner *= 2;
    rows = input.dtype == DType::kComplex64
               ? make_rows(context, input.as<float>(), shape, order_key<float>)
               : make_rows(context, input.as<double>(), shape, order_key<double>);
  } else {
    with_compute_type(input.dtype, [&]<class T>(T) {
      rows = make_rows(context, context.read<T>(0), shape, order_key<T>);
    });
  }
  return group_rows(context, rows);
}

/// Memory for an output of int64, whether or not the node has it.
int64_t* list_output(KernelContext& context, Output index, int64_t length) {
  if (index >= context.outputs.size()) {
    return context.scratch<int64_t>(length);
  }
  context.output(index).resize({length});
  return context.output(index).as<int64_t>();
}

/// Slices without elements are all equal, and take no memory, so there may be very many.
void unique_of_nothing(KernelContext& context, Sizes sizes, size_t axis) {
  const int64_t length = sizes[axis];
  sizes[axis] = std::min<int64_t>(length, 1);
  context.output(kValues).resize(sizes);
  for (size_t i = kFirstPositions; i < context.outputs.size(); ++i) {
    Operand& list = context.output(i);
    list.resize({i == kInverse ? length : sizes[axis]});
    std::fill_n(list.as<int64_t>(), list.size(), i == kCounts ? length : 0);
  }
}

void run_unique(KernelContext& context) {
  const Operand& input = context.input(0);
  Sizes sizes = context.attributes.has("axis") ? input.shape : Sizes{input.size()};
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), sizes.size());
  if (input.size() == 0) {
    unique_of_nothing(context, sizes, axis);
    return;
  }
  const AroundAxis shape = around_axis(sizes, axis);
  const Groups groups = group_slices(context, shape);
  const int64_t count = std::ssize(groups.distinct);
  sizes[axis] = count;
  Operand& values = context.output(kValues);
  values.resize(sizes);
  gather_slices(context.pool, {axis, shape, count, input.data, values.data}, input.dtype,
                groups.distinct.data());
  int64_t* first_positions = list_output(context, kFirstPositions, count);
  int64_t* inverse = list_output(context, kInverse, shape.length);
  int64_t* counts = list_output(context, kCounts, count);
  for (int64_t group = 0; group < count; ++group) {
    first_positions[group] = groups.distinct[group];
    inverse[groups.distinct[group]] = group;
    counts[group] = 0;
  }
  for (int64_t row = 0; row < shape.length; ++row) {
    inverse[row] = inverse[groups.leaders[row]];
    ++counts[inverse[row]];
  }
}

constexpr uint32_t kTraits = kAnyRank | kSizesItself | kAnyElements | kExactTypes;

constexpr auto kOps = std::to_array<OpDef>({
    {"Unique", {1, 1, 4}, infer_unique, run_unique, kTraits},
});

}  // namespace

std::span<const OpDef> unique_ops() { return kOps; }

}  // namespace tiercel
