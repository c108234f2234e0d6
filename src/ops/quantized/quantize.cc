// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. They work on chunks of floats, with a
// scale and a zero point written out for each element, so one loop serves every granularity.
#include "ops/quantized/quantize.h"

#include "base/integer_loops.h"
#include "ops/op_def.h"
#include "ops/quantized/parameters.h"

namespace tiercel {
namespace {

constexpr size_t kScale = 1;
constexpr size_t kZeroPoint = 2;
// A multiple of the elements in a byte, so that no two threads write the same one.
constexpr int64_t kChunk = 1024;

template <class T>
using Chunk = std::array<T, kChunk>;

/// The element type that an attribute names, where 0 stands for none.
DType dtype_attribute(const Attributes& attributes, std::string_view name, DType fallback) {
  const int64_t number = attributes.integer(name, 0);
  return number == 0 ? fallback : storable_dtype(number);
}

bool is_quantized(DType dtype) {
  return (is_integer(dtype) && bit_width(dtype) <= 16) ||
         (is_minifloat(dtype) && dtype != DType::kFloat8E8M0);
}

void check_granularity(const ShapeContext& context) {
  const int64_t block = context.attributes.integer("block_size", 0);
  require(block >= 0, "expected a block_size of 0 or more, found {}", block);
  if (!context.type(kScale).shape || !all_numbers(context.shape(kScale))) {
    return;
  }
  if (product(context.shape(kScale)) == 1) {
    context.require_one_element(kZeroPoint);
    return;
  }
  context.require_shape(kZeroPoint, context.shape(kScale));
  if (context.type(0).shape) {
    Dims expected = context.shape(0);
    const size_t axis = normalize_axis(context.attributes.integer("axis", 1), expected.size());
    expected[axis] = ceil_div(expected[axis], std::max<int64_t>(block, 1));
    context.require_shape(kScale, block > 0 ? expected : Dims{expected[axis]});
  }
}

void infer_quantize(ShapeContext& context) {
  for (const size_t input : {size_t{0}, kScale}) {
    const DType dtype = context.dtype(input);
    require(is_float(dtype) || dtype == DType::kInt32 || dtype == DType::kFloat8E8M0,
            "expected input {} to hold floats or int32, found {}", input, dtype);
  }
  const DType precision = precision_of(context.attributes, context.dtype(kScale));
  require(is_float(precision), "expected the precision to be a float type, found {}", precision);
  const DType dtype =
      dtype_attribute(context.attributes, "output_dtype",
                      context.has(kZeroPoint) ? context.dtype(kZeroPoint) : DType::kUint8);
  require(is_quantized(dtype),
          "expected to quantise to integers of at most 16 bits, float8 or float4, found {}", dtype);
  if (context.has(kZeroPoint)) {
    context.require_dtype(kZeroPoint, dtype);
  }
  check_granularity(context);
  context.output() = Type::tensor(dtype, context.type(0).shape);
}

void infer_dequantize(ShapeContext& context) {
  require(is_quantized(context.dtype(0)) || context.dtype(0) == DType::kInt32,
          "expected input 0 to hold int32, narrower integers, float8 or float4, found {}",
          context.dtype(0));
  if (context.has(kZeroPoint)) {
    context.require_like_first(kZeroPoint);
  }
  const bool is_exponent = context.dtype(kScale) == DType::kFloat8E8M0;
  if (!is_exponent) {
    context.require_float(kScale);
  }
  const DType dtype = dtype_attribute(context.attributes, "output_dtype",
                                      is_exponent ? DType::kFloat32 : context.dtype(kScale));
  require(is_float(dtype), "expected output_dtype to be a float type, found {}", dtype);
  check_granularity(context);
  context.output() = Type::tensor(dtype, context.type(0).shape);
}

/// The address of an element whose index is a multiple of 8, and so starts a byte.
std::byte* address_of(const Operand& operand, int64_t element) {
  return operand.as<std::byte>() + element / 8 * bit_width(operand.dtype);
}

/// Some elements as T: where they lie, or in `buffer`.
template <class T>
const T* load(const Operand& operand, Range elements, Chunk<T>& buffer) {
  const void* source = address_of(operand, elements.begin);
  const auto* bytes = static_cast<const uint8_t*>(source);
  const int64_t count = elements.size();
  if (operand.dtype == dtype_of<T>()) {
    return static_cast<const T*>(source);
  }
  if (operand.dtype == DType::kUint8 || operand.dtype == DType::kInt8) {
    const int flip = operand.dtype == DType::kInt8 ? 0x80 : 0;
    for (int64_t i = 0; i < count; ++i) {
      buffer[i] = static_cast<T>((bytes[i] ^ flip) - flip);
    }
  } else if (operand.dtype == DType::kUint4 || operand.dtype == DType::kInt4) {
    const int flip = operand.dtype == DType::kInt4 ? 8 : 0;
    for (int64_t i = 0; i < (count + 1) / 2; ++i) {
      buffer[2 * i] = static_cast<T>(((bytes[i] & 15) ^ flip) - flip);
      buffer[2 * i + 1] = static_cast<T>(((bytes[i] >> 4) ^ flip) - flip);
    }
  } else {
    convert(operand.dtype, source, dtype_of<T>(), buffer.data(), count);
  }
  return buffer.data();
}

/// Calls `visit` with each chunk of the input, and the scales and zero points of its elements.
template <class T, class Visit>
void for_each_chunk(const KernelContext& context, const QuantizationParameters<T>& parameters,
                    const Visit& visit) {
  const int64_t size = context.input(0).size();
  context.pool.run_ranges(ceil_div(size, kChunk), kChunk, [&](Range chunks, int) {
    Chunk<T> buffer;
    Chunk<T> scales;
    Chunk<T> zeros;
    for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const Range elements{chunk * kChunk, std::min((chunk + 1) * kChunk, size)};
      if (chunk == chunks.begin || !parameters.is_uniform()) {
        parameters.spread(elements, scales.data(), zeros.data());
      }
      visit(elements, load(context.input(0), elements, buffer), scales.data(), zeros.data());
    }
  });
}

/// Rounds to the nearest values of a 16-bit float type. `target` may be `source`.
template <class T>
void round_to(DType precision, const T* source, T* target, int64_t count) {
  Chunk<uint16_t> narrow;
  convert(dtype_of<T>(), source, precision, narrow.data(), count);
  convert(precision, narrow.data(), dtype_of<T>(), target, count);
}

/// Float32 has so many more digits than a 16-bit type that rounding its quotient again is exact.
template <class T>
void divide(DType precision, const T* values, const T* scales, int64_t count, Chunk<T>& quotients) {
  const bool is_narrow = bit_width(precision) == 16;
  Chunk<T> narrow_scales;
  if (is_narrow) {
    round_to(precision, std::exchange(values, quotients.data()), quotients.data(), count);
    round_to(precision, std::exchange(scales, narrow_scales.data()), narrow_scales.data(), count);
  }
  for (int64_t i = 0; i < count; ++i) {
    quotients[i] = values[i] / scales[i];
  }
  if (is_narrow) {
    round_to(precision, quotients.data(), quotients.data(), count);
  }
}

template <class T>
void store_integers(DType dtype, const T* quotients, const T* zeros, int64_t count, void* target) {
  const bool is_signed = dtype == DType::kInt2 || dtype == DType::kInt4 || dtype == DType::kInt8 ||
                         dtype == DType::kInt16;
  const auto levels = static_cast<T>(1 << bit_width(dtype));
  const T low = is_signed ? -levels / 2 : 0;
  const T high = low + levels - 1;
  Chunk<int32_t> whole;
  for (int64_t i = 0; i < count; ++i) {
    whole[i] = static_cast<int32_t>(round_within(quotients[i], low - zeros[i], high - zeros[i]) +
                                    zeros[i]);
  }
  if (bit_width(dtype) == 8) {
    std::copy_n(whole.begin(), count, static_cast<uint8_t*>(target));
  } else {
    convert(DType::kInt32, whole.data(), dtype, target, count);
  }
}

template <class T>
void quantize(const KernelContext& context, const QuantizationParameters<T>& parameters,
              DType precision) {
  const Operand& output = context.output();
  const CastMode mode{.saturate = context.attributes.flag("saturate", true)};
  for_each_chunk(context, parameters, [&](Range elements, const T* values, T* scales, T* zeros) {
    const int64_t count = elements.size();
    void* target = address_of(output, elements.begin);
    Chunk<T> quotients;
    divide(precision, values, scales, count, quotients);
    if (is_integer(output.dtype)) {
      return store_integers(output.dtype, quotients.data(), zeros, count, target);
    }
    for (int64_t i = 0; i < count; ++i) {
      // Adding 0 would lose the sign of -0.
      quotients[i] = zeros[i] == 0 ? quotients[i] : quotients[i] + zeros[i];
    }
    convert(dtype_of<T>(), quotients.data(), output.dtype, target, count, mode);
  });
}

void run_quantize(KernelContext& context) {
  const DType precision = precision_of(context.attributes, context.input(kScale).dtype);
  with_float_type(precision, [&]<class T>(T) {
    quantize(context, QuantizationParameters<T>(context), precision);
  });
}

template <class T>
void dequantize(const KernelContext& context) {
  const Operand& output = context.output();
  const auto multiply = [&](Range elements, const T* values, const T* scales, const T* zeros) {
    const int64_t count = elements.size();
    Chunk<T> buffer;
    T* products = output.dtype == dtype_of<T>() ? output.as<T>() + elements.begin : buffer.data();
    for (int64_t i = 0; i < count; ++i) {
      products[i] = (values[i] - zeros[i]) * scales[i];
    }
    if (output.dtype != dtype_of<T>()) {
      convert(dtype_of<T>(), products, output.dtype, output.at(elements.begin), count);
    }
  };
  for_each_chunk(context, QuantizationParameters<T>(context), multiply);
}

void run_dequantize(KernelContext& context) {
  with_float_type(context.output().dtype, [&]<class T>(T) { dequantize<T>(context); });
}

void infer_dynamic_quantize(ShapeContext& context) {
  context.require_dtype(0, DType::kFloat32);
  const std::array types{Type::tensor(DType::kUint8, context.type(0).shape),
                         Type::tensor(DType::kFloat32, Dims{}),
                         Type::tensor(DType::kUint8, Dims{})};
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i) = types.at(i);
  }
}

/// The least and the greatest of 0 and the values that are not NaN.
std::pair<float, float> range_with_zero(const float* values, int64_t count) {
  constexpr int64_t kLanes = 256;
  std::array<float, kLanes> lows{};
  std::array<float, kLanes> highs{};
  for (int64_t first = 0; first < count; first += kLanes) {
    const int64_t lanes = std::min(kLanes, count - first);
    for (int64_t i = 0; i < lanes; ++i) {
      const float value = values[first + i];
      lows[i] = value < lows[i] ? value : lows[i];
      highs[i] = value > highs[i] ? value : highs[i];
    }
  }
  return {*std::min_element(lows.begin(), lows.end()),
          *std::max_element(highs.begin(), highs.end())};
}

void run_dynamic_quantize(KernelContext& context) {
  const auto [low, high] = range_with_zero(context.input(0).as<float>(), context.input(0).size());
  const auto [scale, zero] = write_dynamic_parameters(context, low, high);
  quantize(context, QuantizationParameters<float>(&scale, &zero), DType::kFloat32);
}

constexpr uint32_t kTraits = kAnyRank | kExactTypes | kPacked;

constexpr auto kOps = std::to_array<OpDef>({
    {"DequantizeLinear", {2, 3}, infer_dequantize, run_dequantize, kTraits},
    {"DynamicQuantizeLinear", {1, 1, 3}, infer_dynamic_quantize, run_dynamic_quantize, kAnyRank},
    {"QuantizeLinear", {2, 3}, infer_quantize, run_quantize, kTraits},
    {kDequantizeTensorOp, {2, 3}, infer_dequantize, run_dequantize, kTraits | kElementwise},
    {kQuantizeTensorOp, {2, 3}, infer_quantize, run_quantize, kTraits | kElementwise},
});

}  // namespace

DType precision_of(const Attributes& attributes, DType scale) {
  const DType wide = scale == DType::kInt32 ? DType::kFloat64 : DType::kFloat32;
  return dtype_attribute(attributes, "precision", is_float(scale) ? scale : wide);
}

DynamicParameters write_dynamic_parameters(const KernelContext& context, float low, float high) {
  // Any scale represents a tensor of zeros, except the 0 that the formula would give.
  const float scale = low == high ? 1 : (high - low) / 255;
  const float zero = round_within(-low / scale, 0.0F, 255.0F);
  for (size_t i = 1; i < context.outputs.size(); ++i) {
    context.commit(i == kScale ? &scale : &zero, i);
  }
  return {scale, zero};
}

void dequantize_elements(const Operand& tensor, const QuantizationParameters<float>& parameters,
                         Range elements, float* target) {
  Chunk<float> buffer;
  Chunk<float> scales;
  Chunk<float> zeros;
  for (int64_t first = elements.begin; first < elements.end;) {
    const int64_t skipped = first % 8;
    const Range chunk{first - skipped, std::min(first - skipped + kChunk, elements.end)};
    const float* values = load(tensor, chunk, buffer) + skipped;
    const int64_t count = chunk.end - first;
    parameters.spread({first, chunk.end}, scales.data(), zeros.data());
    for (int64_t i = 0; i < count; ++i) {
      target[i] = (values[i] - zeros[i]) * scales[i];
    }
    target += count;
    first = chunk.end;
  }
}

std::span<const OpDef> quantize_ops() { return kOps; }

}  // namespace tiercel
