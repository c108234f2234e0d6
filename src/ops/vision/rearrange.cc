// Operators that put elements into a picture of a given size: CenterCropPad, Col2Im and MaxUnpool.
#include "ops/axis_map.h"
#include "ops/complex_parts.h"
#include "ops/op_def.h"
#include "ops/window.h"

namespace tiercel {
namespace {

/// The sizes that an input lists, if at least their count is known.
std::optional<Dims> listed_sizes(ShapeContext& context, size_t input) {
  context.require_index_type(input);
  std::optional<Dims> sizes = context.sizes(input);
  for (const Dim size : sizes.value_or(Dims{})) {
    require(may_be_at_least(size, 0), "expected input {} to list sizes of 0 or more, found {}",
            input, *sizes);
  }
  return sizes;
}

Sizes cropped_axes(const Attributes& attributes, size_t rank) {
  return attributes.has("axes") ? normalize_axes(attributes.integers("axes"), rank)
                                : all_axes(rank);
}

void infer_center_crop_pad(ShapeContext& context) {
  Dims shape = context.shape(0);
  const Sizes axes = cropped_axes(context.attributes, shape.size());
  context.require_shape(1, {std::ssize(axes)});
  const std::optional<Dims> sizes = listed_sizes(context, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] = sizes ? (*sizes)[i] : context.late();
  }
  context.output().shape = shape;
}

void run_center_crop_pad(KernelContext& context) {
  const Operand& input = context.input(0);
  Sizes changed;
  for (const int64_t axis : all_axes(input.shape.size())) {
    if (input.shape[axis] != context.output().shape[axis]) {
      changed.push_back(axis);
    }
  }
  for_each_axis_pass(context, changed, input, context.output().data, [&](const AxisPass& pass) {
    const int64_t length = pass.source_shape.length;
    // Rounding toward zero crops or pads the odd element at the end.
    const int64_t first = (length - pass.target_length) / 2;
    auto* positions = context.scratch<int64_t>(pass.target_length);
    for (int64_t i = 0; i < pass.target_length; ++i) {
      positions[i] = first + i < length ? first + i : -1;
    }
    gather_slices(context.pool, pass, input.dtype, positions);
  });
}

enum Col2ImInput : size_t { kColumns, kImageShape, kBlockShape };

void infer_col2im(ShapeContext& context) {
  require(context.dtype(kColumns) != DType::kString, "expected elements to add up, found strings");
  const Dims& columns = context.shape(kColumns);
  require(columns.size() == 3, "expected an input of 3 axes, found {}", columns);
  const std::optional<Dims> image = listed_sizes(context, kImageShape);
  const std::optional<Dims> block = listed_sizes(context, kBlockShape);
  if (!image || !block) {
    return;
  }
  require(!image->empty(), "expected the sizes of a picture, found none");
  const Dims blocks = window_output(context.attributes, *image, *block, WindowKind::kForward);
  const Dim channels = floor_div(columns[1], product(*block));
  require(
      may_equal(channels * product(*block), columns[1]) && may_equal(product(blocks), columns[2]),
      "expected {} blocks of the shape {}, found the input shape {}", product(blocks), *block,
      columns);
  context.output().shape = ImageAxes<Dim>{columns[0], channels, *image}.in_order(false);
}

template <class T>
void add_columns(KernelContext& context, const WindowAxes& axes) {
  const Parts parts(context.output().dtype);
  const Sizes& shape = context.output().shape;
  const int64_t planes = shape[0] * shape[1];
  const int64_t plane_size = context.output().size() / planes * parts.count;
  const int64_t taps = context.input(kColumns).shape[1] / shape[1];
  const int64_t blocks = context.input(kColumns).shape[2];
  const int64_t stride = axes.back().stride;
  const T* columns = parts.read<T>(context);
  T* output = parts.stage<T>(context);
  context.pool.run_ranges(planes, taps * blocks, [&](Range range, int) {
    for (int64_t plane = range.begin; plane < range.end; ++plane) {
      T* image = output + plane * plane_size;
      std::fill_n(image, plane_size, T{0});
      for (int64_t tap = 0; tap < taps; ++tap) {
        const T* row = columns + (plane * taps + tap) * blocks * parts.count;
        for_each_tap_run(axes, tap, {0, blocks}, [&](const TapRun& run) {
          for (int64_t part = 0; part < parts.count; ++part) {
            for (int64_t i = 0; i < run.count; ++i) {
              image[(run.element + i * stride) * parts.count + part] +=
                  row[(run.position + i) * parts.count + part];
            }
          }
        });
      }
    }
  });
  context.commit(output);
}

void run_col2im(KernelContext& context) {
  const Sizes image = context.values<int64_t>(kImageShape);
  const Sizes block = context.values<int64_t>(kBlockShape);
  const Sizes blocks = to_sizes(window_output(context.attributes, Dims::from(image),
                                              Dims::from(block), WindowKind::kForward));
  const WindowAxes axes = resolve_axes(context.attributes, image, blocks, block);
  const DType dtype = Parts(context.output().dtype).dtype;
  if (is_integer(dtype) || dtype == DType::kBool) {
    add_columns<uint64_t>(context, axes);
  } else {
    with_float_type(dtype, [&]<class T>(T) { add_columns<T>(context, axes); });
  }
}

enum UnpoolInput : size_t { kValues, kIndices, kOutputShape };

/// The smallest shape that pools to `pooled`.
Dims unpooled_shape(const Attributes& attributes, const Dims& pooled) {
  auto image = ImageAxes<Dim>::of(pooled, false);
  const Dims kernel = Dims::from(attributes.get<Integers>("kernel_shape"));
  image.spatial = window_output(attributes, image.spatial, kernel, WindowKind::kTransposed);
  return image.in_order(false);
}

void infer_max_unpool(ShapeContext& context) {
  context.require_rank_at_least(kValues, 3);
  context.require_index_type(kIndices);
  const Dims& pooled = context.shape(kValues);
  context.require_shape(kIndices, pooled);
  context.output().shape = unpooled_shape(context.attributes, pooled);
  if (context.has(kOutputShape)) {
    context.require_shape(kOutputShape, {std::ssize(pooled)});
    context.output().shape = listed_sizes(context, kOutputShape);
  }
}

/// Whether a MaxPool of a tensor like the output could have given the indices.
bool are_pooled_from_output(const KernelContext& context, const int64_t* indices) {
  const auto pooled = ImageAxes<int64_t>::of(context.input(kValues).shape, false);
  const auto image = ImageAxes<int64_t>::of(context.output().shape, false);
  const WindowAxes axes = resolve_axes(context.attributes, image.spatial, pooled.spatial,
                                       context.attributes.integers("kernel_shape"));
  const int64_t count = context.input(kValues).size();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = i;
    int64_t element = indices[i];
    for (size_t index = axes.size(); index-- > 0;) {
      const WindowAxis& axis = axes[index];
      const int64_t tap = element % axis.input - axis.locate(position % axis.output, 0);
      if (tap < 0 || tap >= axis.kernel) {
        return false;
      }
      position /= axis.output;
      element /= axis.input;
    }
  }
  return true;
}

// With an output_shape, MaxPool's indices count the elements of that shape. But in ONNX's test case
// they count those of the smallest shape, which is then padded at the end. Indices that can be read
// in both ways are read in the second only if they cannot have come from a MaxPool in the first.
Sizes indexed_shape(const KernelContext& context, const int64_t* indices) {
  const Sizes& given = context.output().shape;
  const Operand& values = context.input(kValues);
  const Sizes smallest = to_sizes(unpooled_shape(context.attributes, Dims::from(values.shape)));
  const int64_t size = element_count(smallest);
  const bool may_be_smallest =
      smallest != given &&
      std::equal(smallest.begin(), smallest.end(), given.begin(), std::less_equal()) &&
      std::all_of(indices, indices + values.size(), [&](int64_t index) { return index < size; });
  return may_be_smallest && !are_pooled_from_output(context, indices) ? smallest : given;
}

void run_max_unpool(KernelContext& context) {
  const Operand& output = context.output();
  const auto* indices = context.read<int64_t>(kIndices);
  const Sizes shape = indexed_shape(context, indices);
  const Sizes strides = output.strides();
  const bool is_output_shape = shape == output.shape;
  const int64_t size = element_count(shape);
  const auto place = [&](int64_t index) {
    require(index >= 0 && index < size, "expected an index from 0 to {}, found {}", size - 1,
            index);
    if (is_output_shape) {
      return index;
    }
    int64_t offset = 0;
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
      offset += index % shape[axis] * strides[axis];
    }
    return offset;
  };
  const int64_t count = context.input(kValues).size();
  with_word_type(element_size(output.dtype), [&]<class Word>(Word zero) {
    const Word* values = context.input(kValues).as<Word>();
    std::fill_n(output.as<Word>(), output.size(), zero);
    for (int64_t i = 0; i < count; ++i) {
      output.as<Word>()[place(indices[i])] = values[i];
    }
  });
}

constexpr auto kOps = std::to_array<OpDef>({
    {"CenterCropPad", {2, 2}, infer_center_crop_pad, run_center_crop_pad, kAnyElements, 1},
    {"Col2Im", {3, 3}, infer_col2im, run_col2im, kAnyElements, kImageShape},
    {"MaxUnpool", {2, 3}, infer_max_unpool, run_max_unpool, 0, kOutputShape},
});

}  // namespace

std::span<const OpDef> picture_ops() { return kOps; }

}  // namespace tiercel
