// GatherElements, GatherND and their inverses, ScatterElements and ScatterND. Each turns its
// indices into places in the data, after which there is one way to gather and one to scatter.
#include <complex>
#include <cstring>
#include <functional>
#include <numeric>
#include <string>
#include <unordered_map>

#include "ops/axis_map.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/op_def.h"
#include "tensor/strings.h"

namespace tiercel {
namespace {

enum Input : size_t { kData, kIndices, kUpdates };

/// The data seen as a list of equal slices, and those of them that the indices name.
struct Places {
  const int64_t* slices;
  int64_t count;
  int64_t slice_size;
};

void check_element_indices(const ShapeContext& context) {
  const Dims& data = context.shape(kData);
  const Dims& indices = context.shape(kIndices);
  context.require_index_type(kIndices);
  context.require_rank_at_least(kData, 1);
  require(indices.size() == data.size(), "expected indices with {} axes, found the shape {}",
          data.size(), indices);
  const size_t chosen = normalize_axis(context.attributes.integer("axis", 0), data.size());
  for (size_t axis = 0; axis < data.size(); ++axis) {
    require(axis == chosen || !indices[axis].is_number() ||
                may_be_at_least(data[axis], indices[axis].number()),
            "the indices {} are larger than the data {} on axis {}", indices, data, axis);
  }
}

Places element_places(KernelContext& context) {
  const Operand& data = context.input(kData);
  const Operand& indices = context.input(kIndices);
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), data.shape.size());
  const auto* given = context.read<int64_t>(kIndices);
  auto* places = context.scratch<int64_t>(indices.size());
  Sizes strides = data.strides();
  const int64_t stride = std::exchange(strides[axis], 0);
  const int64_t length = data.shape[axis];
  const LoopNest nest(indices.shape, std::array{indices.strides(), strides});
  nest.run(context.pool, 4096, [&](const LoopNest::Block& block) {
    const int64_t step = nest.column_strides()[1];
    for (int64_t row = 0; row < block.rows; ++row) {
      const int64_t first = block.offsets[0] + row * nest.row_strides()[0];
      const int64_t origin = block.offsets[1] + row * nest.row_strides()[1];
      for (int64_t i = 0; i < block.columns; ++i) {
        places[first + i] = origin + i * step + normalize_index(given[first + i], length) * stride;
      }
    }
  });
  return {places, indices.size(), 1};
}

/// The shape of all the slices that tuples of indices name. Absent if their length is not known.
std::optional<Dims> tuple_slices_shape(const ShapeContext& context, int64_t batch_axes) {
  const Dims& data = context.shape(kData);
  const Dims& indices = context.shape(kIndices);
  context.require_index_type(kIndices);
  context.require_rank_at_least(kData, 1);
  context.require_rank_at_least(kIndices, 1);
  const int64_t limit = std::min(std::ssize(data), std::ssize(indices));
  require(batch_axes >= 0 && batch_axes < limit, "expected batch_dims from 0 to {}, found {}",
          limit - 1, batch_axes);
  require(std::equal(data.begin(), data.begin() + batch_axes, indices.begin(), may_equal),
          "the data {} and the indices {} differ in their {} batch axes", data, indices,
          batch_axes);
  if (!indices.back().is_number()) {
    return std::nullopt;
  }
  const int64_t longest = std::ssize(data) - batch_axes;
  require(indices.back().number() <= longest, "expected tuples of at most {} indices, found {}",
          longest, indices.back());
  Dims shape = Dims::from(indices.slice(0, indices.size() - 1));
  shape.append(data.slice(batch_axes + indices.back().number(), data.size()));
  return shape;
}

Places tuple_places(KernelContext& context, int64_t batch_axes) {
  const Sizes& data = context.input(kData).shape;
  const Sizes& indices = context.input(kIndices).shape;
  const int64_t length = indices.back();
  const int64_t count = element_count(indices.slice(0, indices.size() - 1));
  const int64_t per_batch = element_count(indices.slice(batch_axes, indices.size() - 1));
  const int64_t* sizes = data.data() + batch_axes;
  const auto* given = context.read<int64_t>(kIndices);
  auto* places = context.scratch<int64_t>(count);
  context.pool.run_ranges(count, 4 * length + 1, [&](Range range, int) {
    for (int64_t tuple = range.begin; tuple < range.end; ++tuple) {
      int64_t place = batch_axes == 0 ? 0 : tuple / per_batch;
      for (int64_t i = 0; i < length; ++i) {
        place = place * sizes[i] + normalize_index(given[tuple * length + i], sizes[i]);
      }
      places[tuple] = place;
    }
  });
  return {places, count, element_count(data.slice(batch_axes + length, data.size()))};
}

void gather(KernelContext& context, const Places& places) {
  const Operand& data = context.input(kData);
  const AroundAxis slices{1, data.size() / places.slice_size, places.slice_size};
  gather_slices(context.pool, {0, slices, places.count, data.data, context.output().data},
                data.dtype, places.slices);
}

void infer_gather_elements(ShapeContext& context) {
  check_element_indices(context);
  context.output().shape = context.shape(kIndices);
}

void run_gather_elements(KernelContext& context) { gather(context, element_places(context)); }

void infer_gather_nd(ShapeContext& context) {
  context.output().shape = tuple_slices_shape(context, context.attributes.integer("batch_dims", 0));
}

void run_gather_nd(KernelContext& context) {
  gather(context, tuple_places(context, context.attributes.integer("batch_dims", 0)));
}

enum class Reduction { kNone, kAdd, kMultiply, kMax, kMin, kMean };

Reduction reduction_of(const Attributes& attributes) {
  return static_cast<Reduction>(
      attributes.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

/// Updates are applied in order, so of several to one place without a reduction the last stays.
template <class T, class Combine>
void apply(const Places& places, const T* updates, T* result, Combine combine) {
  const int64_t size = places.slice_size;
  if (size == 1) {
    for (int64_t i = 0; i < places.count; ++i) {
      result[places.slices[i]] = combine(result[places.slices[i]], updates[i]);
    }
    return;
  }
  for (int64_t i = 0; i < places.count; ++i) {
    T* slice = result + places.slices[i] * size;
    std::transform(slice, slice + size, updates + i * size, slice, combine);
  }
}

template <class T>
void apply_arithmetic(const Places& places, const T* updates, T* result, Reduction reduction) {
  if (reduction == Reduction::kAdd) {
    apply(places, updates, result, std::plus<>{});
  } else {
    apply(places, updates, result, std::multiplies<>{});
  }
}

/// The data counts as one of the terms. No sum overflows, and a mean of integers is rounded down.
template <class T>
void average(KernelContext& context, const Places& places, const T* updates, T* result) {
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128_t, long double>;
  const int64_t size = places.slice_size;
  const std::span<int64_t> order(context.scratch<int64_t>(places.count), places.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(places.slices[i], i); });
  for (auto first = order.begin(), last = first; first != order.end(); first = last) {
    const int64_t place = places.slices[*first];
    last = std::find_if(first, order.end(), [&](int64_t i) { return places.slices[i] != place; });
    const int64_t terms = last - first + 1;
    for (int64_t column = 0; column < size; ++column) {
      T& element = result[place * size + column];
      Sum sum = element;
      std::for_each(first, last, [&](int64_t i) { sum += updates[i * size + column]; });
      if constexpr (std::is_integral_v<T>) {
        sum -= sum < 0 ? terms - 1 : 0;
      }
      element = static_cast<T>(sum / terms);
    }
  }
}

template <class T>
void reduce_numbers(KernelContext& context, const Places& places, Reduction reduction) {
  const Operand& data = context.input(kData);
  const T* updates = context.read<T>(kUpdates);
  T* result = context.stage<T>();
  convert(data.dtype, data.data, dtype_of<T>(), result, data.size());
  if (reduction == Reduction::kMean) {
    average(context, places, updates, result);
  } else if (reduction == Reduction::kMax) {
    apply(places, updates, result, [](T a, T b) { return larger(a, b); });
  } else if (reduction == Reduction::kMin) {
    apply(places, updates, result, [](T a, T b) { return smaller(a, b); });
  } else {
    apply_arithmetic(places, reinterpret_cast<const Wrapping<T>*>(updates),
                     reinterpret_cast<Wrapping<T>*>(result), reduction);
  }
  context.commit(result);
}

/// Each joined string is stored once, however many updates it has.
void append_strings(KernelContext& context, const Places& places) {
  const auto* updates = context.input(kUpdates).as<StringRef>();
  auto* result = context.output().as<StringRef>();
  std::unordered_map<int64_t, std::string> joined;
  for (int64_t i = 0; i < places.count * places.slice_size; ++i) {
    const int64_t place =
        places.slices[i / places.slice_size] * places.slice_size + i % places.slice_size;
    joined.try_emplace(place, result[place].view()).first->second += updates[i].view();
  }
  for (auto& [place, text] : joined) {
    result[place] = context.strings.add(std::move(text));
  }
}

void scatter(KernelContext& context, const Places& places) {
  const Operand& updates = context.input(kUpdates);
  const Operand& output = context.output();
  const Reduction reduction = reduction_of(context.attributes);
  if (reduction != Reduction::kNone && is_numeric(output.dtype)) {
    with_compute_type(output.dtype,
                      [&]<class T>(T) { reduce_numbers<T>(context, places, reduction); });
    return;
  }
  std::memcpy(output.data, context.input(kData).data, output.byte_size());
  if (reduction == Reduction::kNone) {
    with_word_type(element_size(output.dtype), [&]<class Word>(Word) {
      apply(places, updates.as<Word>(), output.as<Word>(), [](Word, Word word) { return word; });
    });
  } else if (output.dtype == DType::kString) {
    append_strings(context, places);
  } else if (output.dtype == DType::kComplex64) {
    using Complex = std::complex<float>;
    apply_arithmetic(places, updates.as<Complex>(), output.as<Complex>(), reduction);
  } else {
    using Complex = std::complex<double>;
    apply_arithmetic(places, updates.as<Complex>(), output.as<Complex>(), reduction);
  }
}

void infer_scatter(ShapeContext& context, const std::optional<Dims>& updates) {
  const DType dtype = context.dtype(kData);
  const Reduction reduction = reduction_of(context.attributes);
  const Reduction last = dtype == DType::kString ? Reduction::kAdd
                         : dtype == DType::kBool ? Reduction::kMin
                         : is_numeric(dtype)     ? Reduction::kMean
                                                 : Reduction::kMultiply;
  require(reduction <= last, "the reduction '{}' has no meaning for {}",
          context.attributes.text("reduction", ""), dtype);
  context.require_like_first(kUpdates);
  if (updates) {
    context.require_shape(kUpdates, *updates);
  }
  context.output().shape = context.shape(kData);
}

void infer_scatter_elements(ShapeContext& context) {
  check_element_indices(context);
  infer_scatter(context, context.shape(kIndices));
}

void run_scatter_elements(KernelContext& context) { scatter(context, element_places(context)); }

void infer_scatter_nd(ShapeContext& context) {
  infer_scatter(context, tuple_slices_shape(context, 0));
}

void run_scatter_nd(KernelContext& context) { scatter(context, tuple_places(context, 0)); }

constexpr auto kOps = std::to_array<OpDef>({
    {"GatherElements", {2, 2}, infer_gather_elements, run_gather_elements, kAnyElements},
    {"GatherND", {2, 2}, infer_gather_nd, run_gather_nd, kAnyElements},
    {"ScatterElements", {3, 3}, infer_scatter_elements, run_scatter_elements, kAnyElements},
    {"ScatterND", {3, 3}, infer_scatter_nd, run_scatter_nd, kAnyElements},
});

}  // namespace

std::span<const OpDef> scatter_gather_ops() { return kOps; }

}  // namespace tiercel
