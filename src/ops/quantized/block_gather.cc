// com.microsoft.GatherBlockQuantized: a Gather that dequantises only the slices that it picks.
#include "ops/indexing.h"
#include "ops/op_def.h"
#include "ops/quantized/block_matmul.h"

namespace tiercel {
namespace {

constexpr size_t kIndices = 1;
constexpr size_t kScales = 2;
constexpr size_t kZeroPoints = 3;

/// The attributes, for data of some type and rank.
struct Quantization {
  Quantization(const Attributes& attributes, DType dtype, size_t rank)
      : gather_axis(normalize_axis(attributes.integer("gather_axis", 0), rank)),
        axis(normalize_axis(attributes.integer("quantize_axis", 1), rank)),
        block(attributes.integer("block_size", 128)),
        bits(is_minifloat(dtype) ? bit_width(dtype) : attributes.integer("bits", 4)) {
    require(block > 0 || (block == 0 && is_minifloat(dtype)),
            "expected a block_size above 0, found {}", block);
    if (dtype != DType::kUint8) {
      require(is_minifloat(dtype) || dtype == DType::kInt4 || dtype == DType::kUint4,
              "expected the data to be uint8, int4, uint4, float8 or float4, found {}", dtype);
      require(bits == bit_width(dtype), "expected bits to be 4 for {}, found {}", dtype, bits);
      return;
    }
    require(bits == 2 || bits == 4 || bits == 8, "expected bits to be 2, 4 or 8, found {}", bits);
    require(gather_axis == 0 && axis == rank - 1 && rank > 1,
            "expected uint8 data to be gathered along its first axis and quantised along another, "
            "its last; found the axes {} and {} of {}",
            gather_axis, axis, rank);
    per_element = 8 / bits;
  }

  size_t gather_axis;
  size_t axis;
  /// 0 stands for the whole axis.
  int64_t block;
  int64_t bits;
  /// How many numbers share an element of the data, and of the zero points.
  int64_t per_element = 1;
};

void check_parameters(const ShapeContext& context, const Quantization& quantization, Dims shape) {
  Dim& blocks = shape[quantization.axis];
  blocks = quantization.block > 0 ? ceil_div(blocks, quantization.block) : min(blocks, 1);
  if (is_minifloat(context.dtype(0)) && context.type(kScales).has_rank(shape.size())) {
    for (size_t i = 0; i < shape.size(); ++i) {
      const Dim found = context.shape(kScales)[i];
      shape[i] = i != quantization.axis && may_equal(found, 1) ? found : shape[i];
    }
  }
  context.require_shape(kScales, shape);
  blocks = ceil_div(blocks, quantization.per_element);
  context.require_shape(kZeroPoints, shape);
}

void infer_block_gather(ShapeContext& context) {
  context.require_index_type(kIndices);
  context.require_float(kScales);
  if (context.has(kZeroPoints)) {
    require(is_integer(context.dtype(0)), "expected no zero points for {}", context.dtype(0));
    context.require_like_first(kZeroPoints);
  }
  context.output().dtype = context.dtype(kScales);
  if (!context.type(0).shape || !context.type(kIndices).shape) {
    return;
  }
  context.require_rank_at_least(0, 1);
  Dims table = context.shape(0);
  const Quantization quantization(context.attributes, context.dtype(0), table.size());
  table.back() = table.back() * quantization.per_element;
  check_parameters(context, quantization, table);
  Dims shape = Dims::from(table.slice(0, quantization.gather_axis));
  shape.append(context.shape(kIndices));
  shape.append(table.slice(quantization.gather_axis + 1, table.size()));
  context.output().shape = shape;
}

/// The real numbers that the data stands for.
class Table {
 public:
  explicit Table(const KernelContext& context)
      : data_(context.input(0)),
        scales_(context.input(kScales)),
        zeros_(context.has(kZeroPoints) ? &context.input(kZeroPoints) : nullptr),
        quantization_(context.attributes, data_.dtype, data_.shape.size()),
        shape_(data_.shape),
        scale_strides_(scales_.broadcast_strides(shape_.size())) {
    shape_.back() *= quantization_.per_element;
    block_ = quantization_.block > 0 ? quantization_.block : shape_[quantization_.axis];
  }

  AroundAxis slices() const { return around_axis(shape_, quantization_.gather_axis); }

  void read(Range elements, float* target) const {
    const int64_t length = shape_.back();
    const int64_t run = quantization_.axis + 1 == shape_.size() ? block_ : 1;
    for (int64_t at = elements.begin; at < elements.end;) {
      const int64_t parameter = parameter_of(at);
      const auto scale = element_as<float>(scales_.dtype, scales_.at(parameter));
      const float zero = zero_point(parameter);
      const int64_t position = at % length;
      const int64_t end =
          at + std::min({run - position % run, length - position, elements.end - at});
      for (; at < end; ++at) {
        *target++ = (number(data_, at) - zero) * scale;
      }
    }
  }

 private:
  int64_t parameter_of(int64_t element) const {
    int64_t parameter = 0;
    for (size_t axis = shape_.size(); axis-- > 0; element /= shape_[axis]) {
      const int64_t position = element % shape_[axis];
      parameter += position / (axis == quantization_.axis ? block_ : 1) * scale_strides_[axis];
    }
    return parameter;
  }

  float zero_point(int64_t parameter) const {
    if (zeros_ == nullptr) {
      return data_.dtype == DType::kUint8 ? static_cast<float>(1 << (quantization_.bits - 1)) : 0;
    }
    const int64_t length = scales_.shape.back();
    const int64_t padded = zeros_->shape.back() * quantization_.per_element;
    return number(*zeros_, parameter / length * padded + parameter % length);
  }

  float number(const Operand& operand, int64_t index) const {
    const int code =
        packed_element(operand.as<uint8_t>(), static_cast<int>(quantization_.bits), index);
    if (operand.dtype == DType::kUint8 || operand.dtype == DType::kUint4) {
      return static_cast<float>(code);
    }
    if (operand.dtype == DType::kInt4) {
      return static_cast<float>((code ^ 8) - 8);
    }
    const auto byte = static_cast<uint8_t>(code);
    return element_as<float>(operand.dtype, &byte);
  }

  const Operand& data_;
  const Operand& scales_;
  const Operand* zeros_;
  Quantization quantization_;
  Sizes shape_;
  Sizes scale_strides_;
  int64_t block_;
};

/// Unlike Gather, this operator defines an index that is out of range to give zeros.
void run_block_gather(KernelContext& context) {
  const Table table(context);
  const AroundAxis slices = table.slices();
  const int64_t count = context.input(kIndices).size();
  const auto* indices = context.read<int64_t>(kIndices);
  const bool checks_indices = context.attributes.flag(kChecksIndices);
  auto* output = context.stage<float>();
  context.pool.run_ranges(slices.outer * count, slices.inner, [&](Range range, int) {
    for (int64_t slice = range.begin; slice < range.end; ++slice) {
      const int64_t index = indices[slice % count];
      float* target = output + slice * slices.inner;
      if (!checks_indices && (index < -slices.length || index >= slices.length)) {
        std::fill_n(target, slices.inner, 0.0F);
        continue;
      }
      const int64_t source = slice / count * slices.length + normalize_index(index, slices.length);
      table.read({source * slices.inner, (source + 1) * slices.inner}, target);
    }
  });
  context.commit(output);
}

constexpr std::array kOps{
    OpDef{kBlockGatherOp, {3, 4}, infer_block_gather, run_block_gather, kAnyRank | kPacked}};

}  // namespace

std::span<const OpDef> block_gather_ops() { return kOps; }

}  // namespace tiercel
