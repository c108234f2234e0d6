// Operators that change the element type: Cast and BitCast.
#include <cstring>

#include "ops/op_def.h"
#include "ops/size_magnitude.h"

namespace tiercel {
namespace {

DType target_type(const Attributes& attributes) {
  return storable_dtype(attributes.get<int64_t>("to"));
}

CastMode cast_mode(const Attributes& attributes) {
  return {attributes.flag("saturate", true), static_cast<CastMode::Rounding>(attributes.choice(
                                                 "round_mode", {"up", "down", "nearest"}))};
}

void infer_cast(ShapeContext& context) {
  const DType from = context.dtype(0);
  const DType to = target_type(context.attributes);
  context.output() = Type::tensor(to, context.type(0).shape);
  require(from == to || (!is_complex(from) && !is_complex(to)), "cannot cast {} to {}", from, to);
  cast_mode(context.attributes);
  const std::optional<Dims> contents = context.contents(0);
  const auto survives = [&](Dim dim) {
    if (to == DType::kBool) {
      return dim == 0 || dim == 1;
    }
    return to == DType::kInt64 || (to == DType::kInt32 && is_modest(dim, to));
  };
  if (contents && !contents->empty() && std::all_of(contents->begin(), contents->end(), survives)) {
    context.output().contents = contents;
  }
}

void cast_to_strings(KernelContext& context) {
  const Operand& input = context.input(0);
  with_compute_type(input.dtype, [&]<class T>(T) {
    const T* numbers = context.read<T>(0);
    for (int64_t i = 0; i < input.size(); ++i) {
      context.output().as<StringRef>()[i] =
          context.strings.add(format_number(dtype_of<T>(), numbers + i));
    }
  });
}

void run_cast(KernelContext& context) {
  const Operand& input = context.input(0);
  const Operand& output = context.output();
  if (output.dtype == DType::kString && input.dtype != DType::kString) {
    cast_to_strings(context);
    return;
  }
  // Threads take whole groups, so that no two share a byte of a packed type.
  constexpr int64_t kGroup = 8;
  const CastMode mode = cast_mode(context.attributes);
  const int64_t size = input.size();
  context.pool.run_ranges(ceil_div(size, kGroup), 2 * kGroup, [&](Range groups, int) {
    const int64_t first = groups.begin * kGroup;
    convert(input.dtype, input.as<std::byte>() + bytes_of(input.dtype, first), output.dtype,
            output.as<std::byte>() + bytes_of(output.dtype, first),
            std::min(groups.end * kGroup, size) - first, mode);
  });
}

void infer_bit_cast(ShapeContext& context) {
  const DType from = context.dtype(0);
  const DType to = target_type(context.attributes);
  context.output() = Type::tensor(to, context.type(0).shape);
  require(bit_width(from) == bit_width(to) && from != DType::kString,
          "expected two types of one width, found {} and {}", from, to);
}

void run_bit_cast(KernelContext& context) {
  const Operand& input = context.input(0);
  const Operand& output = context.output();
  if (output.dtype == DType::kBool) {
    convert(DType::kUint8, input.data, DType::kBool, output.data, input.size());
  } else {
    std::memmove(output.data, input.data, input.byte_size());
  }
}

constexpr uint32_t kTraits = kElementwise | kAnyRank | kExactTypes | kAnyElements | kPacked;

constexpr auto kOps = std::to_array<OpDef>({
    {"BitCast", {1, 1}, infer_bit_cast, run_bit_cast, kTraits},
    {"Cast", {1, 1}, infer_cast, run_cast, kTraits},
});

}  // namespace

std::span<const OpDef> cast_ops() { return kOps; }

}  // namespace tiercel
