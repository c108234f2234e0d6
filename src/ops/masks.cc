// Operators between masks and positions: NonZero, Compress and OneHot.
#include <complex>

#include "ops/axis_map.h"
#include "ops/indexing.h"
#include "ops/op_def.h"
#include "tensor/strings.h"

namespace tiercel {
namespace {

/// The positions of the bytes that are not 0.
std::span<const int64_t> true_positions(KernelContext& context, const uint8_t* flags,
                                        int64_t size) {
  const int64_t count = size - std::count(flags, flags + size, 0);
  auto* positions = context.scratch<int64_t>(count);
  int64_t found = 0;
  for (int64_t i = 0; found < count; ++i) {
    positions[found] = i;
    found += static_cast<int64_t>(flags[i] != 0);
  }
  return {positions, static_cast<size_t>(count)};
}

template <class T, class Test>
const uint8_t* test_elements(KernelContext& context, Test test) {
  const Operand& input = context.input(0);
  auto* flags = context.scratch<uint8_t>(input.size());
  std::transform(input.as<T>(), input.as<T>() + input.size(), flags, test);
  return flags;
}

const uint8_t* non_zero_flags(KernelContext& context) {
  const auto is_non_zero = [](auto number) { return number.real() != 0 || number.imag() != 0; };
  switch (context.input(0).dtype) {
    case DType::kString:
      return test_elements<StringRef>(context, [](StringRef text) { return !text.view().empty(); });
    case DType::kComplex64:
      return test_elements<std::complex<float>>(context, is_non_zero);
    case DType::kComplex128:
      return test_elements<std::complex<double>>(context, is_non_zero);
    default:
      return reinterpret_cast<const uint8_t*>(context.read<bool>(0));
  }
}

void infer_non_zero(ShapeContext& context) {
  const std::optional<Dims>& shape = context.type(0).shape;
  context.output() = Type::tensor(
      DType::kInt64, Dims{shape ? std::ssize(*shape) : context.late(), context.late()});
}

void run_non_zero(KernelContext& context) {
  const Operand& input = context.input(0);
  const std::span positions = true_positions(context, non_zero_flags(context), input.size());
  const int64_t count = std::ssize(positions);
  Operand& output = context.output();
  output.resize({std::ssize(input.shape), count});
  const Sizes strides = input.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    int64_t* coordinates = output.as<int64_t>() + axis * count;
    const int64_t stride = strides[axis];
    const int64_t period = stride * input.shape[axis];
    // Positions rise, so a division is needed only where one passes the end of the axis or a slice.
    int64_t origin = 0;
    int64_t coordinate = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (positions[i] - origin >= period) {
        origin = positions[i] / period * period;
        coordinate = 0;
      }
      const int64_t within = positions[i] - origin;
      if (within >= (coordinate + 1) * stride) {
        coordinate = stride == 1 ? within : within / stride;
      }
      coordinates[i] = stride == 1 ? within : coordinate;
    }
  }
}

void infer_compress(ShapeContext& context) {
  context.require_dtype(1, DType::kBool);
  if (!context.attributes.has("axis")) {
    context.output().shape = context.late_dims(1);
  } else if (context.type(0).shape) {
    Dims& shape = context.output().shape.emplace(context.shape(0));
    shape[normalize_axis(context.attributes.get<int64_t>("axis"), shape.size())] = context.late();
  }
}

void run_compress(KernelContext& context) {
  const Operand& input = context.input(0);
  const Operand& condition = context.input(1);
  require(condition.shape.size() == 1, "expected a condition with one axis, found the shape {}",
          condition.shape);
  Sizes sizes = context.attributes.has("axis") ? input.shape : Sizes{input.size()};
  const size_t axis = normalize_axis(context.attributes.integer("axis", 0), sizes.size());
  const AroundAxis shape = around_axis(sizes, axis);
  const std::span positions =
      true_positions(context, condition.as<uint8_t>(), std::min(condition.size(), shape.length));
  sizes[axis] = std::ssize(positions);
  Operand& output = context.output();
  output.resize(sizes);
  if (output.size() > 0) {
    gather_slices(context.pool, {axis, shape, sizes[axis], input.data, output.data}, input.dtype,
                  positions.data());
  }
}

Dim one_hot_depth(ShapeContext& context) {
  if (is_integer(context.dtype(1))) {
    const std::optional<Dims> depth = context.integers(1);
    return depth ? (*depth)[0] : context.late();
  }
  const std::optional<SmallVector<double>> depth = context.reals(1);
  return depth ? element_as<int64_t>(DType::kFloat64, depth->data()) : context.late();
}

void infer_one_hot(ShapeContext& context) {
  context.output().dtype = context.dtype(2);
  for (const size_t input : {0, 1}) {
    require(is_numeric(context.dtype(input)), "expected input {} to hold numbers, found {}", input,
            context.dtype(input));
  }
  context.require_one_element(1);
  if (context.type(2).shape) {
    require(may_equal(product(context.shape(2)), 2),
            "expected the two values off and on, found the shape {}", context.shape(2));
  }
  if (context.type(0).shape) {
    const Dims& indices = context.shape(0);
    const size_t axis = normalize_axis(context.attributes.integer("axis", -1), indices.size() + 1);
    const Dim depth = one_hot_depth(context);
    require(may_be_at_least(depth, 0), "expected a depth of 0 or more, found {}", depth);
    Dims& shape = context.output().shape.emplace(Dims::from(indices.slice(0, axis)));
    shape.push_back(depth);
    shape.append(indices.slice(axis, indices.size()));
  }
}

void run_one_hot(KernelContext& context) {
  const Operand& output = context.output();
  const AroundAxis shape = around_axis(
      output.shape, normalize_axis(context.attributes.integer("axis", -1), output.shape.size()));
  const auto* indices = context.read<int64_t>(0);
  // A uint64 that reads as negative is a very large one.
  const bool counts_back =
      !context.attributes.flag(kNoNegativeIndices) && context.input(0).dtype != DType::kUint64;
  const int64_t lowest = counts_back ? -shape.length : 0;
  const int64_t block = shape.length * shape.inner;
  with_word_type(element_size(output.dtype), [&]<class Word>(Word) {
    const Word off = context.input(2).as<Word>()[0];
    const Word on = context.input(2).as<Word>()[1];
    context.pool.run_ranges(shape.outer, block, [&](Range range, int) {
      std::fill_n(output.as<Word>() + range.begin * block, range.size() * block, off);
      for (int64_t outer = range.begin; outer < range.end; ++outer) {
        for (int64_t inner = 0; inner < shape.inner; ++inner) {
          const int64_t index = indices[outer * shape.inner + inner];
          if (index >= lowest && index < shape.length) {
            const int64_t position = normalize_index(index, shape.length);
            output.as<Word>()[outer * block + position * shape.inner + inner] = on;
          }
        }
      }
    });
  });
}

constexpr uint32_t kTraits = kAnyRank | kAnyElements;

constexpr auto kOps = std::to_array<OpDef>({
    {"Compress", {2, 2}, infer_compress, run_compress, kTraits | kSizesItself},
    {"NonZero", {1, 1}, infer_non_zero, run_non_zero, kTraits | kSizesItself | kExactTypes},
    {"OneHot", {3, 3}, infer_one_hot, run_one_hot, kTraits | kExactTypes, 1},
});

}  // namespace

std::span<const OpDef> mask_ops() { return kOps; }

}  // namespace tiercel
